//! The candidates of each call, held as groups of meshes times layouts and never listed in full.

use std::collections::{BTreeMap, HashMap};

use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::placement::problem::spec::{Call, Layout, Spec};
use crate::placement::{Mesh, Placement};

const MAX_GROUP_SLOTS: usize = 1 << 24;

/// One candidate of a call, as indices into the problem's lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Choice {
    pub(crate) mesh: u32,
    pub(crate) layout: u32,
}

/// Every layout of a group runs on every mesh of its class.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) class: usize,
    pub(crate) gpus: u64,
    /// Fastest first.
    pub(crate) layouts: Vec<u32>,
    /// Whether its layouts are within a GPU's memory by themselves. If not, the group serves only
    /// to find how far from fitting a problem is.
    pub(crate) fits: bool,
}

#[derive(Debug)]
pub(crate) struct CallCandidates {
    /// Those that fit first, then by size.
    pub(crate) groups: Vec<Group>,
    /// For each class of meshes, the first of the groups on it.
    group_of_class: Vec<Option<u32>>,
    usable: usize,
}

impl CallCandidates {
    /// The first of its groups on a class of meshes.
    pub(crate) fn group_in(&self, class: usize) -> Option<u32> {
        self.group_of_class[class]
    }

    /// The groups that fit, or all if none does.
    pub(crate) fn usable_groups(&self) -> &[Group] {
        &self.groups[..self.usable]
    }
}

#[derive(Debug)]
pub(crate) struct Candidates {
    pub(crate) meshes: Meshes,
    /// Meshes that have one size and that no layout or pin tells apart, each class by position.
    pub(crate) classes: Vec<Vec<u32>>,
    pub(crate) calls: Vec<CallCandidates>,
    class_of_mesh: Vec<u32>,
}

/// The meshes without repeats: a set of GPUs goes by the index at which it first appears.
#[derive(Debug)]
pub(crate) struct Meshes {
    index: HashMap<Mesh, u32>,
    first_index: Vec<u32>,
    /// The first GPU and the one past the last, of every mesh.
    pub(crate) spans: Vec<[u32; 2]>,
    pub(crate) all_ranges: bool,
    /// For each GPU, the meshes that start at it, by their ends.
    starting_at: Vec<Vec<u32>>,
}

impl Meshes {
    fn new(spec: &Spec) -> Self {
        let mut index = HashMap::new();
        let number = |(at, mesh): (usize, &Mesh)| *index.entry(mesh.clone()).or_insert(at as u32);
        let first_index: Vec<u32> = spec.meshes.iter().enumerate().map(number).collect();
        let span = |mesh: &Mesh| [mesh.span().start as u32, mesh.span().end as u32];
        let mut meshes = Self {
            index,
            first_index,
            spans: spec.meshes.iter().map(span).collect(),
            all_ranges: spec.meshes.iter().all(|mesh| mesh.first_gpu().is_some()),
            starting_at: vec![Vec::new(); spec.cluster.gpus() as usize],
        };
        for mesh in meshes.by_position() {
            meshes.starting_at[meshes.spans[mesh as usize][0] as usize].push(mesh);
        }
        meshes
    }

    fn by_position(&self) -> Vec<u32> {
        let mut distinct: Vec<u32> = self.index.values().copied().collect();
        distinct.sort_unstable_by_key(|&mesh| (self.spans[mesh as usize], mesh));
        distinct
    }

    /// The largest mesh that starts at `first` and ends by `end`.
    pub(crate) fn within(&self, first: u32, end: u32) -> Option<u32> {
        let starting = self.starting_at.get(first as usize)?;
        let count = starting.partition_point(|&mesh| self.spans[mesh as usize][1] <= end);
        starting[..count].last().copied()
    }

    /// The candidate that a placement stands for, whether or not the call is pinned.
    pub(crate) fn find(&self, call: &Call, placement: &Placement) -> Result<Choice> {
        let Some(&mesh) = self.index.get(&placement.mesh) else {
            bail!("{placement} is not a candidate: those GPUs are none of the meshes");
        };
        let matches = |layout: &Layout| {
            layout.degrees() == placement.degrees()
                && layout.gpus() == u64::from(placement.mesh.gpus())
                && layout
                    .meshes
                    .as_ref()
                    .is_none_or(|only| only.iter().any(|&at| self.first_index[at] == mesh))
        };
        match call.layouts.iter().position(matches) {
            Some(layout) => Ok(Choice { mesh, layout: layout as u32 }),
            None => {
                bail!("{placement} is not a candidate: the call has no such layout for that mesh")
            }
        }
    }
}

/// For each mesh that some layouts or pins are kept to, those (call, layout) pairs, ascending.
type Claims = HashMap<u32, Vec<(usize, u32)>>;

impl Candidates {
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        let meshes = Meshes::new(spec);
        let in_call = |call: &Call| {
            let place = format!("call {:?}", call.name);
            move |error: crate::Error| error.at(place)
        };
        let mut claims = Claims::new();
        for (index, call) in spec.calls.iter().enumerate() {
            claim(spec, &meshes, index, &mut claims).map_err(in_call(call))?;
        }

        let mut class_of_mesh = vec![0; spec.meshes.len()];
        let mut classes: Vec<Vec<u32>> = Vec::new();
        let mut class_of_kind = HashMap::new();
        for mesh in meshes.by_position() {
            let kind = (spec.meshes[mesh as usize].gpus(), claims.get(&mesh));
            let class = *class_of_kind.entry(kind).or_insert_with(|| {
                classes.push(Vec::new());
                classes.len() - 1
            });
            classes[class].push(mesh);
            class_of_mesh[mesh as usize] = class as u32;
        }
        check_limit(
            "kinds of mesh times calls",
            classes.len() * spec.calls.len(),
            MAX_GROUP_SLOTS,
        )?;

        let calls = spec.calls.iter().enumerate();
        let calls =
            calls.map(|(index, call)| group(spec, index, &classes, &claims).map_err(in_call(call)));
        Ok(Self { calls: calls.collect::<Result<_>>()?, meshes, classes, class_of_mesh })
    }

    /// The layouts that a call may take on a mesh: those that fit, if any does.
    pub(crate) fn group_on(&self, call: usize, mesh: u32) -> Option<&Group> {
        let call = &self.calls[call];
        let group = call.group_of_class[self.class_of_mesh[mesh as usize] as usize]?;
        Some(&call.groups[group as usize])
    }
}

fn claim(spec: &Spec, meshes: &Meshes, index: usize, claims: &mut Claims) -> Result<()> {
    let call = &spec.calls[index];
    let mut claimed = Vec::new();
    for (at, layout) in call.layouts.iter().enumerate() {
        for &mesh in layout.meshes.iter().flatten() {
            let Some(gpus) = spec.meshes.get(mesh).map(Mesh::gpus) else {
                bail!("layouts[{at}].meshes: there is no mesh {mesh}");
            };
            let needed = layout.gpus();
            ensure!(
                needed == u64::from(gpus),
                "layouts[{at}] takes {needed} GPUs, but meshes[{mesh}] has {gpus}"
            );
            claimed.push(Choice { mesh: meshes.first_index[mesh], layout: at as u32 });
        }
    }
    if let Some(pinned) = &call.pinned {
        claimed = vec![meshes.find(call, pinned).map_err(|error| error.at("pinned"))?];
    }
    claimed.sort_unstable();
    claimed.dedup();
    for Choice { mesh, layout } in claimed {
        claims.entry(mesh).or_default().push((index, layout));
    }
    Ok(())
}

fn group(
    spec: &Spec,
    index: usize,
    classes: &[Vec<u32>],
    claims: &Claims,
) -> Result<CallCandidates> {
    let call = &spec.calls[index];
    let layout = |at: u32| &call.layouts[at as usize];
    let mut free_by_size: BTreeMap<u64, Vec<u32>> = BTreeMap::new();
    for at in (0..call.layouts.len() as u32)
        .filter(|&at| call.pinned.is_none() && layout(at).meshes.is_none())
    {
        free_by_size.entry(layout(at).gpus()).or_default().push(at);
    }

    let mut groups = Vec::new();
    for (class, members) in classes.iter().enumerate() {
        let gpus = spec.meshes[members[0] as usize].gpus().into();
        let mut layouts = free_by_size.get(&gpus).cloned().unwrap_or_default();
        let claimed = claims.get(&members[0]).into_iter().flatten();
        layouts.extend(claimed.filter(|&&(call, _)| call == index).map(|&(_, layout)| layout));

        // A plan names a layout by its degrees.
        layouts.sort_unstable_by_key(|&at| (layout(at).degrees(), at));
        if let Some(&[a, b]) =
            layouts.windows(2).find(|pair| layout(pair[0]).degrees() == layout(pair[1]).degrees())
            && !spec.has_variants
        {
            bail!("layouts[{a}] and layouts[{b}] have the same dp, tp and pp on one mesh");
        }
        layouts.sort_unstable_by_key(|&at| (layout(at).time_us, at));
        let (within, past): (Vec<u32>, _) = layouts
            .iter()
            .partition(|&&at| layout(at).memory_bytes <= spec.cluster.gpu_memory_bytes);
        let halves =
            [(within, true), (past, false)].into_iter().filter(|(layouts, _)| !layouts.is_empty());
        groups.extend(halves.map(|(layouts, fits)| Group { class, gpus, layouts, fits }));
    }
    ensure!(
        !groups.is_empty(),
        "it has no candidate: {}",
        if call.layouts.is_empty() {
            "its layouts are empty"
        } else {
            "no mesh has the dp·tp·pp GPUs of any of its layouts"
        }
    );

    groups.sort_by_key(|group| (!group.fits, group.gpus));
    let mut group_of_class = vec![None; classes.len()];
    for (at, group) in groups.iter().enumerate() {
        group_of_class[group.class].get_or_insert(at as u32);
    }
    let usable = groups.partition_point(|group| group.fits == groups[0].fits);
    Ok(CallCandidates { groups, group_of_class, usable })
}
