//! Devices whose addresses lead nowhere, and whose streams run as late and as disorderly as they may.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard};

use plansmith::runtime::{Allocation, Host, Stream, Transfer, View};
use plansmith::{Error, ErrorKind, Result};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

type Lane = (String, u32);

enum Work {
    Run(Box<dyn FnOnce(&mut Memory) + Send>),
    /// Until this lane has finished so many pieces of work.
    Wait(Lane, usize),
}

/// Live blocks by address. Reading or writing outside them fails the test.
#[derive(Default)]
pub struct Memory(BTreeMap<usize, (String, Vec<u8>)>);

impl Memory {
    pub fn bytes(&mut self, device: &str, view: &View) -> &mut [u8] {
        if view.bytes == 0 {
            return &mut [];
        }
        let (start, (home, block)) =
            self.0.range_mut(..=view.data.addr()).next_back().expect("a wild address");
        assert_eq!(home, device);
        &mut block[view.data.addr() - start..][..view.bytes as usize]
    }
}

#[derive(Default)]
pub struct State {
    pub memory: Memory,
    lanes: BTreeMap<Lane, (usize, VecDeque<Work>)>,
    /// Every call to the host, in order.
    pub log: Vec<&'static str>,
    /// The index in `log` of a call that is to fail.
    pub fail_at: Option<usize>,
    blocks_made: usize,
}

impl State {
    pub fn enter(&mut self, call: &'static str) -> Result<()> {
        self.log.push(call);
        if self.fail_at == Some(self.log.len() - 1) {
            Err(Error::new(ErrorKind::Callback, "injected"))
        } else {
            Ok(())
        }
    }

    pub fn count(&self, call: &str) -> usize {
        self.log.iter().filter(|&&made| made == call).count()
    }

    pub fn block(&mut self, device: &str, contents: Vec<u8>) -> View {
        self.blocks_made += 1;
        let view = View::new(
            std::ptr::without_provenance_mut(self.blocks_made << 24),
            contents.len() as u64,
        );
        self.memory.0.insert(view.data.addr(), (device.into(), contents));
        view
    }

    pub fn blocks(&self) -> usize {
        self.memory.0.len()
    }

    pub fn bytes(&self) -> usize {
        self.memory.0.values().map(|block| block.1.len()).sum()
    }

    pub fn queue(
        &mut self,
        device: &str,
        stream: u32,
        work: impl FnOnce(&mut Memory) + Send + 'static,
    ) {
        self.lanes
            .entry((device.into(), stream))
            .or_default()
            .1
            .push_back(Work::Run(Box::new(work)));
    }

    fn drain(&mut self, device: &str) {
        let mut rng = Pcg64Mcg::seed_from_u64(self.log.len() as u64);
        let lanes: Vec<Lane> = self.lanes.keys().cloned().collect();
        while self.lanes.iter().any(|(lane, (_, queue))| lane.0 == device && !queue.is_empty()) {
            let lane = &lanes[rng.random_range(0..lanes.len())];
            for _ in 0..rng.random_range(1..20) {
                if matches!(self.lanes[lane].1.front(), Some(Work::Wait(on, count)) if self.lanes[on].0 < *count)
                {
                    break;
                }
                let (done, queue) = self.lanes.get_mut(lane).unwrap();
                let Some(work) = queue.pop_front() else { break };
                *done += 1;
                if let Work::Run(work) = work {
                    work(&mut self.memory);
                }
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Machine(Arc<Mutex<State>>);

impl Machine {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

// SAFETY: no device is named `cpu`, and every method that would follow an address is replaced.
unsafe impl Host for Machine {
    fn allocate(&mut self, device: &str, bytes: u64, _alignment: u64) -> Result<*mut c_void> {
        self.state().enter("allocate")?;
        Ok(self.state().block(device, vec![0xdd; bytes as usize]).data)
    }

    unsafe fn free(&mut self, device: &str, block: Allocation) {
        let mut state = self.state();
        let (home, contents) = state.memory.0.remove(&block.data.addr()).expect("a double free");
        assert_eq!((&*home, contents.len() as u64), (device, block.bytes));
    }

    unsafe fn copy(&mut self, transfer: &Transfer) -> Result<()> {
        self.state().enter("copy")?;
        let [from, to] =
            [transfer.from, transfer.to].map(|place| (place.device.to_owned(), place.view));
        self.state().queue(transfer.stream.device, transfer.stream.index, move |memory| {
            let contents = memory.bytes(&from.0, &from.1).to_vec();
            memory.bytes(&to.0, &to.1).copy_from_slice(&contents);
        });
        Ok(())
    }

    fn copies_within(&self, _device: &str) -> bool {
        true
    }

    fn synchronize(&mut self, device: &str) -> Result<()> {
        self.state().enter("synchronize")?;
        self.state().drain(device);
        Ok(())
    }

    fn wait(&mut self, stream: Stream, on: Stream) -> Result<()> {
        let mut state = self.state();
        state.enter("wait")?;
        let on = (on.device.to_owned(), on.index);
        let (done, queue) = state.lanes.entry(on.clone()).or_default();
        let wait = Work::Wait(on, *done + queue.len());
        state.lanes.entry((stream.device.into(), stream.index)).or_default().1.push_back(wait);
        Ok(())
    }
}
