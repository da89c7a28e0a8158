//! What a tuner has found: as JSON, as plots and as a page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::analysis::{Bin, figure};
use super::model::importances;
use super::{Goal, Trial, Tuner};
use crate::formats::page;
use crate::formats::plot::{Chart, Marks};
use crate::{Report, Result, Status, Summary};

const SHOWN_LEADERS: usize = 10;
const SHOWN_PARAMETERS: usize = 15;
const SHOWN_CAUSES: usize = 10;
/// Results that span more than this ratio are plotted by their logarithm.
const WIDE: f64 = 100.0;

impl Tuner {
    /// `Optimal` and `Infeasible` only once every configuration has a result, none timed out, and no
    /// noise has shown.
    pub fn status(&self) -> Status {
        let is_proved = self.trials().len() - self.repeats() == self.space().count()
            && self.space().count() > 0
            && self.interval().is_none()
            && self.trials().iter().all(|trial| self.failed.is_final(trial));
        Status::of(self.best().is_some(), is_proved)
    }

    /// The best metric so far. It has a bound only once it is proved best.
    pub fn summary(&self) -> Summary {
        let (status, best) = (self.status(), self.best().and_then(|trial| trial.value));
        let bound = best.filter(|_| status == Status::Optimal);
        Summary::new(status, best, bound, self.trials().len() as u64)
    }

    /// What `plansmith tune --json` prints.
    pub fn report(&self) -> Report {
        Report::of(&self.findings())
    }

    /// The text of [`Self::report`].
    pub fn to_json(&self) -> String {
        self.findings().to_string()
    }

    fn findings(&self) -> Value {
        let described = |trial: &Trial| {
            let mut entry = json!(trial);
            entry["config"] = self.catalog.value(trial.index);
            if self.breaks_a_limit(trial) {
                entry["breaks_a_limit"] = true.into();
            }
            entry
        };
        let with_interval = |trial| {
            let mut entry = described(trial);
            entry["interval"] = json!(self.interval());
            entry["measurements"] = self.results_of(trial.index).into();
            entry
        };
        let failure = |(cause, count)| json!({"cause": cause, "count": count});
        let importance = |(name, share)| json!({"parameter": name, "share": share});
        self.summary().followed_by(json!({
            "goal": self.options.goal,
            "configurations": Some(self.space().count()).filter(|&count| count > 0),
            "best": self.best().map(with_interval),
            "noise": self.estimate().and_then(|estimate| estimate.deviation),
            "objectives": self.options.objectives,
            "limits": self.options.limits.iter().map(ToString::to_string).collect::<Value>(),
            "front": self.front().iter().map(described).collect::<Value>(),
            "importance": importances(self).into_iter().map(importance).collect::<Value>(),
            "failures": self.failures().into_iter().map(failure).collect::<Value>(),
            "assumed": self.space().presets().assumed,
            "trials": self.trials().iter().map(described).collect::<Value>(),
        }))
    }

    /// A plot of each result, and of the best so far.
    pub fn to_svg(&self) -> String {
        let values = || self.trials().iter().filter_map(|trial| trial.value);
        let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(0.0, f64::max));
        let is_wide = least > 0.0 && most > WIDE * least && self.options.goal == Goal::Min;
        let [mut results, mut barred] = [Vec::new(), Vec::new()];
        for (at, trial) in (1..).map(f64::from).zip(self.trials()) {
            let point = trial.value.map(|value| (at, if is_wide { value.log10() } else { value }));
            if self.breaks_a_limit(trial) { &mut barred } else { &mut results }.extend(point);
        }
        let (sign, mut leaders) = (self.options.goal.sign(), results.clone());
        leaders.dedup_by(|later, leader| sign * later.1 <= sign * leader.1);
        leaders.extend(leaders.last().map(|&(_, best)| (self.trials().len() as f64, best)));
        let failed = self.trials().len() - values().count();
        let label = format!("{}{}", if is_wide { "log10 of " } else { "" }, self.metric_label());
        let mut chart = Chart::new("Convergence", &format!("trial ({failed} failed)"), &label);
        chart.add("best so far", Marks::Steps(leaders)).add("each trial", Marks::Points(results));
        if !barred.is_empty() {
            chart.add("past a limit", Marks::Points(barred));
        }
        chart.to_svg()
    }

    /// The first two objectives of each trial.
    fn front_plot(&self, front: &[Trial]) -> Option<String> {
        let [x, y, ..] = &self.options.objectives[..] else { return None };
        let point = |trial: &Trial| Some((trial.value?, *trial.metrics.get(&y.metric)?));
        let others = |is_barred| {
            let is_it = |trial: &&Trial| {
                self.breaks_a_limit(trial) == is_barred
                    && !front.iter().any(|it| it.index == trial.index)
            };
            self.trials().iter().filter(is_it).filter_map(point).collect::<Vec<_>>()
        };
        let mut chart = Chart::new("Pareto front", &x.metric, &y.metric);
        chart.add("on the front", Marks::Points(front.iter().filter_map(point).collect()));
        chart.add("dominated", Marks::Points(others(false)));
        if !self.options.limits.is_empty() {
            chart.add("past a limit", Marks::Points(others(true)));
        }
        Some(chart.to_svg())
    }

    /// A page that needs no other file: the best, convergence, which parameters matter, where
    /// trials failed, and the Pareto front.
    pub fn to_html(&self) -> Result<String> {
        let (front, ranked) = (self.front(), self.ranked());
        let has_front = self.options.objectives.len() > 1;
        let (header, rows) =
            self.table(if has_front { &front } else { &ranked[..ranked.len().min(SHOWN_LEADERS)] });
        let percent = |share: f64| (100.0 * share).round() as u32;
        let effect = |(name, share)| json!({"name": name, "amount": percent(share), "share": percent(share)});
        let bin = |Bin { values, trials, failed }| json!({"name": values, "amount": format!("{failed} of {trials}"), "share": percent(failed as f64 / trials as f64)});
        let place = |(name, bins): (_, Vec<Bin>)| json!({"name": name, "bins": bins.into_iter().map(bin).collect::<Value>()});
        let (best, causes) = (self.best(), self.failures());
        let context = json!({
            "metric": self.metric_label(),
            "goal": self.options.goal,
            "objectives": self.options.objectives,
            "limits": self.options.limits.iter().map(ToString::to_string).collect::<Value>(),
            "value": best.and_then(|best| best.value).map(figure),
            "unit": best.and_then(|best| best.unit.as_ref()),
            "config": best.map(|best| format!("{:#}", self.catalog.value(best.index))),
            "interval": self.interval().map(|ends| ends.map(figure)),
            "trials": self.trials().len(),
            "configurations": self.space().count(),
            "failed": causes.iter().map(|cause| cause.1).sum::<usize>(),
            "barred": self.trials().iter().filter(|trial| self.breaks_a_limit(trial)).count(),
            "convergence": self.to_svg(),
            "front": self.front_plot(&front),
            "header": header,
            "rows": rows,
            "effects": importances(self).into_iter().take(SHOWN_PARAMETERS).map(effect).collect::<Value>(),
            "causes": causes[..causes.len().min(SHOWN_CAUSES)],
            "places": self.failures_by_parameter().into_iter().map(place).collect::<Value>(),
            "assumed": self.space().presets().assumed,
        });
        page::render(include_str!("report.html"), &context)
    }

    pub(crate) fn metric_label(&self) -> &str {
        self.options.objectives.first().map_or("metric", |objective| &objective.metric)
    }

    pub(crate) fn breaks_a_limit(&self, trial: &Trial) -> bool {
        trial.figures(&self.options).is_some_and(|figures| !self.options.allows(&figures))
    }

    /// The causes of failure with their counts, the most common first.
    pub(crate) fn failures(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        for trial in self.trials().iter().filter(|trial| trial.value.is_none()) {
            *counts.entry(trial.error.as_deref().unwrap_or("no cause was told")).or_insert(0) += 1;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    }

    /// A trial of each configuration that counts, with its estimated mean; the best first.
    pub(crate) fn ranked(&self) -> Vec<Trial> {
        let mut records: BTreeMap<_, _> =
            self.records().into_iter().map(|it| (it.index, it)).collect();
        let ranking =
            super::noise::Estimate::of(self).map_or(Vec::new(), |estimate| estimate.ranking);
        let trial = |(index, mean)| {
            Some(Trial { value: Some(mean), ..self.mean_trial(&records.remove(&index)?) })
        };
        ranking.into_iter().filter_map(trial).collect()
    }
}
