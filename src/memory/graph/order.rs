//! Which kernels are sure to have ended before another starts, by vector clocks.

use super::{Analysis, Graph};
use crate::Result;
use crate::base::error::{check_limit, try_vec};

const MAX_STREAMS: usize = 256;

pub(super) struct Order {
    /// The kernels of each stream of each device, ascending.
    pub streams: Vec<Vec<usize>>,
    pub stream_of: Vec<usize>,
    /// For each kernel and stream: that stream's kernels below this index have ended when it starts.
    clocks: Vec<u32>,
}

impl Order {
    pub fn new(graph: &Graph, analysis: &Analysis) -> Result<Self> {
        let key = |kernel: usize| (analysis.kernel_devices[kernel], graph.kernels[kernel].stream);
        let mut keys: Vec<_> = (0..graph.kernels.len()).map(key).collect();
        keys.sort_unstable();
        keys.dedup();
        let width = keys.len();
        check_limit("streams", width, MAX_STREAMS)?;
        let clocks = try_vec(0, width * graph.kernels.len())?;
        let mut order = Self { streams: vec![Vec::new(); width], stream_of: Vec::new(), clocks };
        for index in 0..graph.kernels.len() {
            let stream = keys.partition_point(|&other| other < key(index));
            order.stream_of.push(stream);
            let earlier =
                analysis.predecessors(graph, index).chain(order.streams[stream].last().copied());
            let (past, clock) = order.clocks.split_at_mut(index * width);
            for other in earlier {
                for (own, &known) in clock.iter_mut().zip(&past[other * width..][..width]) {
                    *own = known.max(*own);
                }
                clock[order.stream_of[other]] = clock[order.stream_of[other]].max(other as u32 + 1);
            }
            order.streams[stream].push(index);
        }
        Ok(order)
    }

    pub fn ends_before(&self, first: usize, second: usize) -> bool {
        first < self.clocks[second * self.streams.len() + self.stream_of[first]] as usize
    }

    /// For each stream, the time after its last kernel that is `too_early`.
    pub fn free_from(&self, too_early: impl Fn(&usize) -> bool) -> Vec<i64> {
        let after = |kernels: &Vec<usize>| {
            kernels[..kernels.partition_point(&too_early)]
                .last()
                .map_or(0, |&kernel| kernel as i64 + 1)
        };
        self.streams.iter().map(after).collect()
    }

    /// Of ascending `users`, the last on each stream; the others end before those.
    pub fn last_users(&self, users: &[usize]) -> Vec<usize> {
        let mut last: Vec<usize> = Vec::new();
        for &user in users.iter().rev() {
            if last.iter().all(|&later| self.stream_of[later] != self.stream_of[user]) {
                last.push(user);
            }
        }
        last
    }
}
