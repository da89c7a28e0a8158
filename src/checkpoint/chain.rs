//! A validated chain.

use std::ops::Range;

use serde::Serialize;

use crate::base::error::{check_limit, ensure};
use crate::{Error, Result};

const MAX_STAGES: usize = 4096;
const MAX_OPTIONS: usize = 64;
/// With it, the sizes of the longest chain add up within an `i64`.
const MAX_SIZE: u64 = 1 << 48;
/// With it, the times of the longest schedule add up to a finite number.
const MAX_TIME: f64 = 1e290;

/// The times and sizes of `L` stages and of the loss after them, laid out as ColossalAI's `Chain`.
#[derive(Debug, Clone, PartialEq)]
pub struct Chain {
    /// The keys and texts of its file that only say what it is.
    pub(super) labels: Vec<(String, String)>,
    ftime: Vec<f64>,
    btime: Vec<f64>,
    x: Vec<u64>,
    xbar: Vec<u64>,
    ftmp: Vec<u64>,
    btmp: Vec<u64>,
    pub(super) ftmp_nograd: Option<Vec<u64>>,
    /// For each stage and the loss. The first is what the lists say.
    options: Vec<Vec<StageOption>>,
}

/// One way to keep a stage for its backward. One that saves less reruns more inside its backward.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct StageOption {
    /// The time of the forward.
    pub ftime: f64,
    /// The time of the backward, with what it reruns.
    pub btime: f64,
    /// All that the forward saves, with its output.
    pub xbar: u64,
    /// The forward's peak above `xbar`.
    pub ftmp: u64,
    /// The backward's peak above the level at its start.
    pub btmp: u64,
}

impl StageOption {
    /// One forward and one backward.
    #[inline(always)]
    pub(super) fn time(&self) -> f64 {
        self.ftime + self.btime
    }

    fn checked(self) -> Result<Self> {
        for (key, size) in [("xbar", self.xbar), ("ftmp", self.ftmp), ("btmp", self.btmp)] {
            check_size(size).map_err(|error| error.at(key))?;
        }
        let time = |key: &str, time| checked_time(time).map_err(|error| error.at(key));
        Ok(Self { ftime: time("ftime", self.ftime)?, btime: time("btime", self.btime)?, ..self })
    }
}

impl Chain {
    /// `ftime` and `ftmp` have `L` entries; the others have `L + 1`.
    ///
    /// - `ftime[i]`, `btime[i]`: the times of stage `i`; `btime[L]` is that of the loss.
    /// - `x[i]`: the size of stage `i`'s input, and of its gradient.
    /// - `xbar[i + 1]`: all that stage `i` saves for its backward, with its output.
    /// - `ftmp[i]`: the forward's peak above `xbar[i + 1]`.
    /// - `btmp[i]`: the backward's peak above the level at its start.
    pub fn new(
        ftime: Vec<f64>,
        btime: Vec<f64>,
        x: Vec<u64>,
        xbar: Vec<u64>,
        ftmp: Vec<u64>,
        btmp: Vec<u64>,
    ) -> Result<Self> {
        let stages = ftime.len();
        Self::check_stages(stages)?;
        check_length("btime", btime.len(), stages, stages + 1)?;
        let (ftime, btime) = (checked_times("ftime", ftime)?, checked_times("btime", btime)?);
        check_sizes("x", &x, stages, stages + 1)?;
        check_sizes("xbar", &xbar, stages, stages + 1)?;
        check_sizes("ftmp", &ftmp, stages, stages)?;
        check_sizes("btmp", &btmp, stages, stages + 1)?;
        let own = |stage: usize| {
            vec![StageOption {
                ftime: ftime.get(stage).copied().unwrap_or(0.0),
                btime: btime[stage],
                xbar: xbar.get(stage + 1).copied().unwrap_or(0),
                ftmp: ftmp.get(stage).copied().unwrap_or(0),
                btmp: btmp[stage],
            }]
        };
        let (labels, options) = (Vec::new(), (0..=stages).map(own).collect());
        Ok(Self { labels, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd: None, options })
    }

    /// A chain of parts of a valid one, whose sums may lie past the limits of a single stage.
    pub(super) fn of_options(
        ftime: Vec<f64>,
        x: Vec<u64>,
        ftmp_nograd: Vec<u64>,
        mut options: Vec<Vec<StageOption>>,
        loss: StageOption,
    ) -> Self {
        let xbar = [0].into_iter().chain(options.iter().map(|stage| stage[0].xbar)).collect();
        let ftmp = options.iter().map(|stage| stage[0].ftmp).collect();
        options.push(vec![loss]);
        let (btime, btmp) = options.iter().map(|stage| (stage[0].btime, stage[0].btmp)).unzip();
        let (labels, ftmp_nograd) = (Vec::new(), Some(ftmp_nograd));
        Self { labels, ftime, btime, x, xbar, ftmp, btmp, ftmp_nograd, options }
    }

    /// Some stages by themselves, with an input and a loss that cost nothing.
    pub(super) fn part(&self, stages: Range<usize>) -> Self {
        let x = [0].into_iter().chain(self.x[stages.start + 1..=stages.end].iter().copied());
        Self::of_options(
            self.ftime[stages.clone()].to_vec(),
            x.collect(),
            self.ftmp_nograd()[stages.clone()].to_vec(),
            self.options[stages].to_vec(),
            StageOption { ftime: 0.0, btime: 0.0, xbar: 0, ftmp: 0, btmp: 0 },
        )
    }

    pub(crate) fn check_stages(stages: usize) -> Result<()> {
        ensure!(stages > 0, "ftime: the list is empty; a chain has at least one stage");
        check_limit("stages", stages, MAX_STAGES)
    }

    /// Sets each stage's peak above `x[i + 1]` in a forward that saves nothing. The default is
    /// `ftmp`.
    pub fn with_ftmp_nograd(self, sizes: Vec<u64>) -> Result<Self> {
        check_sizes("ftmp_nograd", &sizes, self.stages(), self.stages())?;
        Ok(Self { ftmp_nograd: Some(sizes), ..self })
    }

    /// Gives each stage further ways to be kept. The lists describe option 0, and `further[i][k]`
    /// is option `k + 1` of stage `i`.
    pub fn with_options(mut self, further: Vec<Vec<StageOption>>) -> Result<Self> {
        check_length("options", further.len(), self.stages(), self.stages())?;
        for (stage, (options, further)) in self.options.iter_mut().zip(further).enumerate() {
            check_limit("options", further.len() + 1, MAX_OPTIONS)
                .map_err(|error| error.at(format!("options[{stage}]")))?;
            options.truncate(1);
            for (index, option) in further.into_iter().enumerate() {
                let place = |error: Error| error.at(format!("options[{stage}][{index}]"));
                options.push(option.checked().map_err(place)?);
            }
        }
        Ok(self)
    }

    /// The chain with every size divided by `unit` and rounded up.
    pub fn in_units(&self, unit: u64) -> Result<Self> {
        ensure!(unit > 0, "the unit must be 1 or more");
        let mut chain = self.clone();
        let lists = [&mut chain.x, &mut chain.xbar, &mut chain.ftmp, &mut chain.btmp];
        let options = chain.options.iter_mut().flatten();
        let options = options.flat_map(|way| [&mut way.xbar, &mut way.ftmp, &mut way.btmp]);
        for size in lists.into_iter().chain(&mut chain.ftmp_nograd).flatten().chain(options) {
            *size = size.div_ceil(unit);
        }
        Ok(chain)
    }

    /// `L`: the stages, without the loss.
    pub fn stages(&self) -> usize {
        self.ftime.len()
    }

    /// Each stage's forward time.
    pub fn ftime(&self) -> &[f64] {
        &self.ftime
    }

    /// Each stage's backward time, then the time of the loss.
    pub fn btime(&self) -> &[f64] {
        &self.btime
    }

    /// The size of the input, then of each stage's output.
    pub fn x(&self) -> &[u64] {
        &self.x
    }

    /// An unused entry, then all that each stage saves.
    pub fn xbar(&self) -> &[u64] {
        &self.xbar
    }

    /// The temporary memory of each forward that keeps all.
    pub fn ftmp(&self) -> &[u64] {
        &self.ftmp
    }

    /// The temporary memory of each backward, then of the loss.
    pub fn btmp(&self) -> &[u64] {
        &self.btmp
    }

    /// The temporary memory of each forward that saves nothing.
    pub fn ftmp_nograd(&self) -> &[u64] {
        self.ftmp_nograd.as_ref().unwrap_or(&self.ftmp)
    }

    /// The ways to keep a stage, from option 0. The loss has one, and later stages none.
    #[inline(always)]
    pub fn options(&self, stage: usize) -> &[StageOption] {
        self.options.get(stage).map_or(&[], Vec::as_slice)
    }

    /// Whether any stage has more than one option.
    pub fn has_options(&self) -> bool {
        self.options.iter().any(|options| options.len() > 1)
    }

    /// The keys of its file that only label it, such as `name`, with their texts.
    pub fn labels(&self) -> &[(String, String)] {
        &self.labels
    }

    /// The first of a stage's fastest options.
    pub(super) fn fastest(&self, stage: usize) -> usize {
        let options = self.options[stage].iter().enumerate();
        options.min_by(|a, b| a.1.time().total_cmp(&b.1.time())).map_or(0, |found| found.0)
    }

    /// The least time of one forward and one backward of a stage, or of the loss.
    pub(super) fn once(&self, stage: usize) -> f64 {
        self.options[stage][self.fastest(stage)].time()
    }
}

fn check_length(list: &str, found: usize, stages: usize, wanted: usize) -> Result<()> {
    ensure!(
        found == wanted,
        "{list}: the list has {found} entries; with {stages} stages in ftime it needs {wanted}"
    );
    Ok(())
}

fn checked_time(time: f64) -> Result<f64> {
    ensure!(
        (0.0..=MAX_TIME).contains(&time),
        "the time is {time:?}; it must be from 0 to {MAX_TIME:?}"
    );
    Ok(time.abs()) // -0 would not survive the tables bit for bit.
}

fn checked_times(list: &str, mut times: Vec<f64>) -> Result<Vec<f64>> {
    for (index, time) in times.iter_mut().enumerate() {
        *time = checked_time(*time).map_err(|error| error.at(format!("{list}[{index}]")))?;
    }
    Ok(times)
}

fn check_size(size: u64) -> Result<()> {
    if size > MAX_SIZE {
        return Err(Error::limit(format!("the size is past the limit of {MAX_SIZE} bytes")));
    }
    Ok(())
}

fn check_sizes(list: &str, sizes: &[u64], stages: usize, wanted: usize) -> Result<()> {
    check_length(list, sizes.len(), stages, wanted)?;
    let check = |(index, &size)| check_size(size).map_err(|e| e.at(format!("{list}[{index}]")));
    sizes.iter().enumerate().try_for_each(check)
}
