//! Bound memory, forks and signals, in a real host's memory.

use plansmith::memory::Graph;
use plansmith::runtime::{Binding, HostMemory, Kernel, Options, Program, Runtime};
use plansmith::{Control, Result};

#[repr(align(64))]
struct Block([u8; 256]);

/// `a` is `x + w`, and `y` is `a` doubled in place. Every argument must be aligned.
fn program(code: impl Fn(Kernel) -> Kernel) -> Program {
    let graph = Graph::parse(
        r#"{"tensors": [{"name": "x", "bytes": 1, "role": "input"}, {"name": "w", "bytes": 1, "role": "weight"},
                {"name": "a", "bytes": 1}, {"name": "y", "bytes": 1, "base": "a", "role": "output"}],
            "kernels": [{"name": "add", "inputs": ["x", "w"], "outputs": ["a"]},
                {"name": "double", "inputs": ["a", "a"], "outputs": ["y"]}]}"#,
    );
    let mut program = Program::new(graph.unwrap());
    for index in 0..2 {
        let add = Kernel::new(|call| {
            let [a, b, sum] = [call.inputs()[0], call.inputs()[1], call.outputs()[0]].map(|view| {
                assert_eq!(view.data.addr() % 64, 0);
                view.data.cast::<u8>()
            });
            // SAFETY: each view holds one byte.
            unsafe { sum.write(a.read() + b.read()) };
            Ok(())
        });
        program.set_kernel(index, code(add)).unwrap();
    }
    program
}

fn compile(program: Program) -> Runtime {
    program.compile(HostMemory, &Options::default(), &Control::default()).unwrap()
}

/// Binds `x`, `w` and `y` at these offsets, and runs.
fn run(runtime: &mut Runtime, block: &mut Block, offsets: [usize; 3]) -> Result<u8> {
    let start = block.0.as_mut_ptr();
    for (tensor, offset) in [0, 1, 3].into_iter().zip(offsets) {
        // SAFETY: the block outlives the run.
        unsafe { runtime.bind(tensor, &Binding::new(start.add(offset).cast(), 1)) }?;
    }
    runtime.run().map(|()| block.0[offsets[2]])
}

#[test]
fn misaligned_memory_acts_as_if_it_were_used_in_place() {
    let (mut runtime, mut block) = (compile(program(|kernel| kernel)), Block([1; 256]));
    assert_eq!(run(&mut runtime, &mut block, [4, 16, 36]).unwrap(), 4);
    std::hint::black_box(&mut block).0[16] = 5;
    runtime.run().unwrap();
    assert_eq!(std::hint::black_box(&block).0[36], 12);
}

#[test]
fn bindings_overlap_only_where_nothing_is_written() {
    let (mut runtime, mut block) = (compile(program(|kernel| kernel)), Block([1; 256]));
    assert_eq!(run(&mut runtime, &mut block, [0, 0, 64]).unwrap(), 4);
    assert_eq!(run(&mut runtime, &mut block, [64, 128, 0]).unwrap(), 10);
    let error = run(&mut runtime, &mut block, [0, 64, 0]).unwrap_err().to_string();
    assert!(error.contains("tensor \"y\"") && error.contains("overlapping memory"), "{error}");
}

#[test]
fn only_a_kernel_that_is_launched_destroys_its_base() {
    let text = r#"{"tensors": [{"name": "a", "bytes": 8}, {"name": "b", "bytes": 8, "base": "a"}],
        "kernels": [{"name": "make", "outputs": ["a"]}, {"name": "change", "inputs": ["a"], "outputs": ["b"]},
            {"name": "read", "inputs": ["a", "b"]}]}"#;
    for is_skipped in [true, false] {
        let mut program = Program::new(Graph::parse(text).unwrap());
        for index in 0..3 {
            let kernel =
                if is_skipped && index == 1 { Kernel::skipped() } else { Kernel::new(|_| Ok(())) };
            program.set_kernel(index, kernel).unwrap();
        }
        let compiled = program.compile(HostMemory, &Options::default(), &Control::default());
        assert_eq!(compiled.is_ok(), is_skipped);
    }
}

#[test]
fn the_pipeline_blocks_signals_and_survives_a_fork() {
    let on_own_thread = |_: &mut plansmith::runtime::Call| {
        // SAFETY: it only reads this thread's mask.
        let is_blocked = unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            libc::sigismember(&mask, libc::SIGTERM) == 1
        };
        let is_ours =
            std::thread::current().name().is_some_and(|name| name.starts_with("plansmith"));
        assert_eq!(is_blocked, is_ours);
        Ok(())
    };
    let mut runtime = compile(program(|kernel| kernel.with_infer(on_own_thread)));
    let mut block = Block([1; 256]);
    run(&mut runtime, &mut block, [0, 64, 128]).unwrap();
    // SAFETY: the child uses only its own runtime, and an alarm ends it if that hangs.
    unsafe {
        let (child, mut status) = (libc::fork(), 1);
        if child == 0 {
            libc::alarm(20);
            let outcome = run(&mut runtime, &mut block, [128, 64, 0]);
            drop(runtime);
            libc::_exit(if matches!(outcome, Ok(10)) { 0 } else { 1 });
        }
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
    }
    assert_eq!(run(&mut runtime, &mut block, [128, 64, 0]).unwrap(), 10);
}

#[test]
fn the_planner_s_order_and_sharing_are_followed() {
    let graph = Graph::parse(
        r#"{"reorder": true, "alignment": 1,
            "tensors": [{"name": "wide0", "bytes": 64}, {"name": "wide1", "bytes": 64}, {"name": "a", "bytes": 1},
                {"name": "b", "bytes": 1}, {"name": "y", "bytes": 1, "role": "output"}],
            "kernels": [{"name": "k0", "outputs": ["wide0"]}, {"name": "k1", "outputs": ["wide1"]},
                {"name": "k2", "inputs": ["wide0"], "outputs": ["a"], "may_share": [{"output": "a", "input": "wide0", "as": "in_place"}]},
                {"name": "k3", "inputs": ["wide1"], "outputs": ["b"], "may_share": [{"output": "b", "input": "wide1", "as": "in_place"}]},
                {"name": "k4", "inputs": ["a", "b"], "outputs": ["y"]}]}"#,
    );
    let mut program = Program::new(graph.unwrap());
    for index in 0..5 {
        // SAFETY: each view holds its bytes.
        let sum = Kernel::new(move |call| unsafe {
            assert_eq!(call.kernel(), index);
            let sum: u8 = call.inputs().iter().map(|input| input.data.cast::<u8>().read()).sum();
            call.outputs()[0]
                .data
                .cast::<u8>()
                .write_bytes(sum + (1 << index), call.outputs()[0].bytes as usize);
            Ok(())
        });
        program.set_kernel(index, sum).unwrap();
    }
    let mut runtime = compile(program);
    runtime.run().unwrap();
    // SAFETY: the output holds one byte.
    assert_eq!(unsafe { runtime.output(4).unwrap().data.cast::<u8>().read() }, 31);
    assert_eq!(runtime.dry_run().unwrap().devices[0].arena_bytes, 65);
}
