//! The allocation in use: where each call runs, and what else its user has said of it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::Job;
use super::algorithm::Algorithm;
use super::roles::FixedSettings;
use crate::base::error::{bail, ensure};
use crate::formats::{files, json};
use crate::llm::Parallelism;
use crate::placement::{Kind, Placement, Plan};
use crate::{Error, Result};

const PLACEMENT_KEYS: [&str; 8] = ["first_gpu", "gpu_ids", "gpus", "dp", "tp", "pp", "cp", "ep"];
/// What a result says of each call, and an entry of `current` takes too.
const RESULT_KEYS: [&str; 10] = [
    "micro_batch",
    "zero_stage",
    "shard_gpus",
    "virtual_stages",
    "end_stage_layers",
    "cp_style",
    "recompute",
    "optimizer_on_cpu",
    "offload",
    "memory_share",
];

/// By call.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Current(pub(super) BTreeMap<String, (Placement, FixedSettings)>);

pub(super) fn parallelism(placed: &Placement) -> Parallelism {
    let [dp, tp, pp, cp, ep] = placed.degrees();
    Parallelism { dp, tp, pp, cp, ep }
}

impl Job {
    /// The same job with the allocation in use, which a search compares with the best. It stands in
    /// place of the file's `current`. A pass that it leaves out has its trainer's layout.
    pub fn with_current(&self, plan: Plan) -> Result<Self> {
        self.with_entries(json!(plan))
    }

    /// Likewise from a plan's file. A search's result also gives each call's settings.
    pub fn with_current_file(&self, path: impl AsRef<Path>) -> Result<Self> {
        files::load(path.as_ref(), |text| {
            let document: Value = json::parse(text)?;
            if !document["status"].is_string() && !document["version"].is_number() {
                return self.with_entries(document);
            }
            let mut entries = json!(Plan::parse(text)?);
            for call in document["allocations"][0]["calls"].as_array().into_iter().flatten() {
                let Some(Value::Object(entry)) =
                    call["call"].as_str().and_then(|it| entries.get_mut(it))
                else {
                    continue;
                };
                let settings = RESULT_KEYS.iter().map(|&key| (key.into(), call[key].clone()));
                entry.insert("ep".into(), call["placement"]["ep"].as_u64().unwrap_or(1).into());
                entry.extend(
                    settings.filter(|(key, _)| call["kind"] != "generate" || key == "memory_share"),
                );
            }
            self.with_entries(entries)
        })
    }

    fn with_entries(&self, entries: Value) -> Result<Self> {
        let current = Some(self.read_current(&json::from_value(&entries)?)?);
        let mut document = (*self.document).clone();
        document["current"] = entries;
        Ok(Self { current, document: document.into(), ..self.clone() })
    }

    pub(super) fn read_current(&self, entries: &Map<String, Value>) -> Result<Current> {
        let mut current = Current::default();
        for (name, entry) in entries {
            let call = self.require_call(name)?;
            let entry = self.read_entry(call, entry).map_err(|error| error.at(name))?;
            current.0.insert(name.clone(), entry);
        }
        let is_left_out = |&call: &usize| !current.0.contains_key(&self.calls[call].name);
        for call in (0..self.calls.len()).filter(is_left_out) {
            let name = &self.calls[call].name;
            let Some((placed, _)) =
                self.stand_in(call).and_then(|it| current.0.get(&self.calls[it].name))
            else {
                bail!("the call {name} is not placed");
            };
            parallelism(placed).check(&self.role_of(call).model).map_err(|error| error.at(name))?;
        }
        Ok(current)
    }

    fn read_entry(&self, call: usize, entry: &Value) -> Result<(Placement, FixedSettings)> {
        let keys = entry
            .as_object()
            .ok_or_else(|| Error::invalid("give its first_gpu, gpus, dp, tp and pp"))?;
        let fixed = FixedSettings::read(keys, &PLACEMENT_KEYS, &self.cluster.hardware.gpu)?;
        let mut where_it_is = keys.clone();
        where_it_is.retain(|key, _| PLACEMENT_KEYS.contains(&&**key));
        let placed: Placement = json::from_value(&where_it_is.into())?;

        let (model, degrees) = (&self.role_of(call).model, parallelism(&placed));
        let used =
            placed.degrees()[..4].iter().fold(1u64, |all, &it| all.saturating_mul(it.into()));
        ensure!(
            used > 0 && used == u64::from(placed.mesh.gpus()),
            "dp · tp · pp{} is {used}, but it has {} GPUs",
            if placed.cp > 1 { " · cp" } else { "" },
            placed.mesh.gpus()
        );
        ensure!(
            placed.mesh.span().end <= self.gpus().into(),
            "the GPUs {} lie outside the cluster of {}",
            placed.mesh,
            self.gpus()
        );
        degrees.check(model)?;
        fixed.setup.check_with(degrees, model.depth())?;
        if self.calls[call].kind == Kind::Generate {
            ensure!(placed.cp == 1, "cp is not modelled in generation");
            ensure!(
                fixed.setup == Default::default(),
                "of the settings, generation takes dtype and memory_share"
            );
        }
        let has_open_ep = !keys.contains_key("ep") && self.calls[call].kind != Kind::Generate;
        Ok((placed, FixedSettings { has_open_ep, ..fixed }))
    }

    /// The call whose layout this one has, where the allocation in use leaves it out.
    fn stand_in(&self, call: usize) -> Option<usize> {
        let is_pass = self.calls[call].kind == Kind::Inference;
        let actor = self.call_named("actor_train").filter(|_| self.algorithm != Algorithm::Custom);
        let leader = self.calls[call].leader.filter(|_| self.calls[call].kind != Kind::Train);
        let own = self.trainer_of(call).filter(|_| is_pass);
        own.or(leader).or(actor.filter(|_| is_pass))
    }

    /// This job with the engines of an allocation in use, and for each call its entry there.
    pub(super) fn as_allocated(
        &self,
        current: &Current,
    ) -> (Self, Vec<(Placement, FixedSettings)>) {
        let mut job = self.clone();
        let stated = |call: usize| current.0.get(&self.calls[call].name);
        let placed = |call: usize| {
            let stand_in = || {
                stated(self.stand_in(call)?)
                    .map(|(placed, _)| (placed.clone(), FixedSettings::default()))
            };
            stated(call)
                .cloned()
                .or_else(stand_in)
                .expect("read_current has seen that each call is placed")
        };
        let entries: Vec<_> = (0..self.calls.len()).map(placed).collect();
        for (index, call) in job.calls.iter_mut().enumerate() {
            let hosts = [call.leader, self.stand_in(index)].into_iter().flatten();
            let mut hosts = hosts.filter(|&host| entries[host].0 == entries[index].0);
            // A call of another model that is placed in its own right keeps its own settings.
            let is_own = |host: usize| {
                stated(index).is_some()
                    && self.calls[host].role != call.role
                    && call.leader != Some(host)
            };
            call.leader = hosts.find(|&host| !is_own(host));
        }
        for index in 0..job.calls.len() {
            let leader = job.calls[index].leader;
            job.calls[index].leader =
                leader.map(|leader| job.calls[leader].leader.unwrap_or(leader));
        }
        (job, entries)
    }
}
