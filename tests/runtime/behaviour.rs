//! One promise of the runtime in each test.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use plansmith::memory::{self, Graph, Role, Tensor};
use plansmith::runtime::{Binding, Call, HostMemory, Kernel, Options, Program, Runtime, View};
use plansmith::{Control, Result};
use serde_json::Value;

use crate::machine::Machine;

const INPUT: usize = 0;
const OUTPUT: usize = 4;

/// Four kernels in a row, each with 64 bytes in and 64 out.
fn chain(device: &str) -> Graph {
    let mut graph = Graph::new(device, 64).unwrap();
    for (index, role) in
        [Role::Input, Role::Intermediate, Role::Intermediate, Role::Intermediate, Role::Output]
            .into_iter()
            .enumerate()
    {
        graph.add_tensor(Tensor::new(format!("t{index}"), 64).with_role(role)).unwrap();
    }
    for index in 0..4 {
        graph.add_kernel(memory::Kernel::new(format!("k{index}"), &[index], &[index + 1])).unwrap();
    }
    graph
}

fn program(code: impl Fn(usize) -> Kernel) -> Program {
    let mut program = Program::new(chain("gpu"));
    (0..4).for_each(|index| program.set_kernel(index, code(index)).unwrap());
    program
}

fn idle(_: usize) -> Kernel {
    Kernel::new(|_| Ok(()))
}

fn same_size(index: usize) -> Kernel {
    idle(index).with_infer(|call| {
        call.outputs_mut()[0] = call.inputs()[0];
        Ok(())
    })
}

fn compile(program: Program, options: Options) -> (Runtime, Machine) {
    let machine = Machine::default();
    let mut runtime = program.compile(machine.clone(), &options, &Control::default()).unwrap();
    bind_new(&mut runtime, &machine, INPUT, 64, 0).unwrap();
    (runtime, machine)
}

fn bind_new(
    runtime: &mut Runtime,
    machine: &Machine,
    tensor: usize,
    bytes: usize,
    format: u32,
) -> Result<View> {
    let view = machine.state().block("gpu", vec![1; bytes]);
    // SAFETY: only the machine follows its addresses.
    unsafe { runtime.bind(tensor, &Binding::new(view.data, view.bytes).with_format(format)) }
        .map(|()| view)
}

/// How often a run makes this call to the host.
fn calls(runtime: &mut Runtime, machine: &Machine, call: &str) -> usize {
    let before = machine.state().count(call);
    runtime.run().unwrap();
    machine.state().count(call) - before
}

fn refused<T>(outcome: Result<T>, expected: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_separate_output_is_taken_without_a_copy() {
    let (mut runtime, machine) =
        compile(program(idle), Options::default().with_separate_outputs(true));
    assert_eq!([(); 2].map(|()| calls(&mut runtime, &machine, "allocate")), [2, 0]);
    let view = runtime.output(OUTPUT).unwrap();
    // SAFETY: the binding is refused.
    refused(unsafe { runtime.bind(INPUT, &Binding::new(view.data, 64)) }, "take that output first");
    assert_eq!(runtime.take_output(OUTPUT).unwrap().data, view.data);
    refused(runtime.output(OUTPUT), "no value");
    assert_eq!(calls(&mut runtime, &machine, "allocate"), 1);
}

#[test]
fn memory_is_used_in_place_only_when_its_format_matches() {
    let (mut runtime, machine) = compile(program(idle), Options::default());
    let output = bind_new(&mut runtime, &machine, OUTPUT, 64, 0).unwrap();
    assert_eq!(calls(&mut runtime, &machine, "copy"), 0);
    assert_eq!(runtime.output(OUTPUT).unwrap().data, output.data);
    for tensor in [INPUT, OUTPUT] {
        bind_new(&mut runtime, &machine, tensor, 64, 7).unwrap();
    }
    assert_eq!([(); 2].map(|()| calls(&mut runtime, &machine, "copy")), [2, 2]);
}

#[test]
fn a_weight_is_copied_once_and_lifelong_tensors_keep_their_place() {
    let mut graph = chain("gpu");
    let weight = graph.add_tensor(Tensor::new("weight", 8).with_role(Role::Weight)).unwrap();
    let state = graph.add_tensor(Tensor::new("state", 8).with_role(Role::Lifelong)).unwrap();
    graph.add_kernel(memory::Kernel::new("k4", &[weight, state], &[])).unwrap();
    let (mut program, seen) = (Program::new(graph), Arc::new(Mutex::new(Vec::new())));
    (0..4).for_each(|index| program.set_kernel(index, same_size(index)).unwrap());
    let log = seen.clone();
    let note = move |call: &Call| {
        log.lock().unwrap().push(call.inputs()[1].data.addr());
        Ok(())
    };
    program.set_kernel(4, Kernel::new(note)).unwrap();
    let (mut runtime, machine) = compile(program, Options::default().with_replay(true));
    refused(runtime.run(), "tensor \"weight\": no memory is bound");
    bind_new(&mut runtime, &machine, weight, 8, 1).unwrap();
    assert_eq!([(); 2].map(|()| calls(&mut runtime, &machine, "copy")), [1, 0]);
    let seen = seen.lock().unwrap();
    assert!(seen[0] != 0 && seen[0] == seen[1]);
}

#[test]
fn replay_allocates_only_when_shapes_outgrow_the_record() {
    for (replay, expected) in [(true, [5, 0, 5, 0, 0, 5]), (false, [4, 3, 4, 3, 3, 4])] {
        let (mut runtime, machine) =
            compile(program(same_size), Options::default().with_replay(replay));
        let allocations = [64, 10, 65, 66, 130, 131].map(|bytes| {
            bind_new(&mut runtime, &machine, INPUT, bytes, 0).unwrap();
            calls(&mut runtime, &machine, "allocate")
        });
        assert_eq!(allocations, expected);
    }
}

#[test]
fn stages_run_on_their_own_threads_and_only_for_new_shapes() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let note = |stage: &'static str| {
        let seen = seen.clone();
        move |_: &mut Call| {
            seen.lock().unwrap().push((stage, std::thread::current().name().unwrap().to_owned()));
            Ok(())
        }
    };
    let code = |index| idle(index).with_infer(note("infer")).with_resize(note("resize"));
    let (mut runtime, machine) = compile(program(code), Options::default());
    for bytes in [64, 64, 32] {
        bind_new(&mut runtime, &machine, INPUT, bytes, 0).unwrap();
        runtime.run().unwrap();
    }
    let seen = seen.lock().unwrap();
    // Later runs use the threads only if they pay.
    assert!(seen[..8].iter().all(|(stage, thread)| *thread == format!("plansmith {stage}")));
    assert_eq!(
        ["infer", "resize"].map(|stage| seen.iter().filter(|call| call.0 == stage).count()),
        [5, 5]
    );
}

#[test]
fn a_dry_run_reports_memory_and_calls_nothing() {
    for (code, bytes, kept) in [(idle as fn(usize) -> Kernel, 64, 0), (same_size, 640, 640)] {
        let (mut runtime, machine) = compile(program(code), Options::default());
        bind_new(&mut runtime, &machine, INPUT, bytes as usize, 0).unwrap();
        let report = runtime.dry_run().unwrap().devices.remove(0);
        assert_eq!(
            (report.arena_bytes, report.kept_bytes, report.unshared_bytes),
            (2 * bytes, kept, 4 * bytes - kept)
        );
        assert_eq!(report.live_bytes, [bytes, 2 * bytes, 2 * bytes, 2 * bytes]);
        assert!(machine.state().log.is_empty());
        runtime.run().unwrap();
    }
}

#[test]
fn a_trace_has_every_stage_and_the_memory() {
    for (code, spans) in [(idle as fn(usize) -> Kernel, 4), (same_size, 12)] {
        let (mut runtime, _) = compile(program(code), Options::default());
        refused(runtime.chrome_trace(), "no run has been traced");
        runtime.run_traced().unwrap();
        let trace: Value = serde_json::from_str(runtime.chrome_trace().unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(events.iter().filter(|event| event["ph"] == "X").count(), spans);
        let peak = |name: &str| {
            let samples = events.iter().filter(|event| event["name"] == name);
            samples.map(|event| event["args"]["value"].as_f64().unwrap() as u64).max()
        };
        assert_eq!(peak("gpu: live bytes"), Some(128));
        assert!(peak("gpu: allocated bytes") >= Some(128));
    }
}

#[test]
fn the_whole_graph_is_launched_once_and_the_debug_callback_sees_the_outputs() {
    let (mut program, seen) = (Program::new(chain("gpu")), Arc::new(Mutex::new(Vec::new())));
    let (launched, debugged) = (seen.clone(), seen.clone());
    program.set_graph_launch(move |call| {
        launched.lock().unwrap().extend_from_slice(call.inputs());
        Ok(())
    });
    program.set_debug(move |call| {
        debugged.lock().unwrap().extend_from_slice(call.outputs());
        Ok(())
    });
    program.describe(OUTPUT, &[4, 4], 0).unwrap();
    compile(program, Options::default()).0.run().unwrap();
    let seen = seen.lock().unwrap();
    assert!(seen.len() == 6 && seen[1].data == seen[3].data && seen[1].data != seen[2].data);
    assert_eq!((seen[5].data, seen[5].shape()), (seen[OUTPUT].data, &[4, 4][..]));
}

#[test]
fn a_skipped_kernel_takes_no_memory() {
    let mut graph = chain("gpu");
    let shape = graph.add_tensor(Tensor::new("shape", 6400)).unwrap();
    graph
        .add_kernel(memory::Kernel::new("shape_of", &[1], &[shape]).with_workspaces(&[6400]))
        .unwrap();
    let mut program = Program::new(graph);
    (0..5).for_each(|index| {
        program.set_kernel(index, if index < 4 { idle(0) } else { Kernel::skipped() }).unwrap()
    });
    assert_eq!(
        compile(program, Options::default()).0.dry_run().unwrap().devices[0].arena_bytes,
        128
    );
}

#[test]
fn a_panic_in_a_callback_leaves_the_graph_usable() {
    let panics_once = |mut is_due: bool| {
        move || {
            assert!(!std::mem::take(&mut is_due), "a planned panic");
            Ok(())
        }
    };
    let code = |index| {
        let (mut launch, mut infer) = (panics_once(index == 1), panics_once(index == 0));
        Kernel::new(move |_| launch()).with_infer(move |_| infer())
    };
    let (mut runtime, _) = compile(program(code), Options::default());
    refused(runtime.run(), "kernel \"k0\": infer: the callback panicked");
    assert!(catch_unwind(AssertUnwindSafe(|| runtime.run())).is_err());
    runtime.run().unwrap();
}

#[test]
fn mistakes_are_named() {
    let on_host =
        |program: Program| program.compile(HostMemory, &Options::default(), &Control::default());
    refused(on_host(Program::new(chain("cpu"))), "kernel \"k0\": it has no code");
    refused(on_host(program(|_| Kernel::skipped())), "the values of \"t4\" are needed");
    let mut runtime = on_host(program(idle)).unwrap();
    let machine = Machine::default();
    refused(
        bind_new(&mut runtime, &machine, INPUT, 63, 0),
        "tensor \"t0\": it has 64 bytes, and the memory has 63",
    );
    refused(bind_new(&mut runtime, &machine, 2, 64, 0), "only inputs, weights and outputs");
    refused(bind_new(&mut runtime, &machine, 9, 64, 0), "no tensor 9");
    bind_new(&mut runtime, &machine, INPUT, 64, 0).unwrap();
    refused(runtime.run(), "give one for \"gpu\"");

    let (mut runtime, machine) = compile(program(same_size), Options::default());
    bind_new(&mut runtime, &machine, OUTPUT, 8, 0).unwrap();
    refused(runtime.run(), "kernel \"k3\": tensor \"t4\": it needs 64 bytes, and 8 are bound");
}

#[test]
fn a_static_graph_takes_exactly_the_bytes_of_its_plan() {
    let plan = chain("gpu").plan(&Default::default(), &Control::default()).unwrap();
    let (mut runtime, machine) = compile(program(idle), Options::default());
    assert_eq!([(); 2].map(|()| calls(&mut runtime, &machine, "allocate")), [1, 0]);
    assert_eq!((machine.state().bytes() - 64, plan.arena_bytes), (128, 128));
    let view = runtime.output(OUTPUT).unwrap();
    // SAFETY: the binding is refused.
    refused(unsafe { runtime.bind(INPUT, &Binding::new(view.data, 64)) }, "take that output first");
    runtime.release_arena().unwrap();
    assert_eq!(machine.state().bytes() - 64, 64);
    runtime.run().unwrap();
    assert_eq!(machine.state().bytes() - 64, 128);
}

#[test]
fn a_stored_plan_is_checked_and_used_as_it_is() {
    let with = |plan: &str, options: Options| {
        let mut program = program(idle);
        program.set_plan(plan);
        program.compile(Machine::default(), &options, &Control::default())
    };
    let bytes = |plan: &str| {
        with(plan, Options::default()).unwrap().dry_run().unwrap().devices[0].arena_bytes
    };
    let roomy = "id,offset\nt1,0\nt2,64\nt3,128\nt4,640";
    assert_eq!(bytes(roomy), 704);
    assert_eq!(bytes(&compile(program(idle), Options::default()).0.plan().unwrap()), 128);
    assert_eq!(
        bytes(&chain("gpu").plan(&Default::default(), &Control::default()).unwrap().to_json()),
        128
    );
    refused(
        with(&roomy.replace("128", "64"), Options::default()),
        "the plan: \"t2\" and \"t3\" share",
    );
    refused(with("id,offset\nt1,0", Options::default()), "\"t2\" has no offset");
    refused(with(roomy, Options::default().with_capacity(700)), "past the capacity");
    let within = |program: Program| {
        program.compile(
            Machine::default(),
            &Options::default().with_capacity(127),
            &Control::default(),
        )
    };
    refused(within(program(idle)), "every plan needs at least 128 bytes");
    refused(within(program(same_size)), "needs static shapes");
}

#[test]
fn lifelong_contents_and_the_record_outlast_the_arena() {
    for code in [idle as fn(usize) -> Kernel, same_size] {
        let mut graph = chain("gpu");
        let state = graph.add_tensor(Tensor::new("state", 1).with_role(Role::Lifelong)).unwrap();
        graph.add_kernel(memory::Kernel::new("count", &[], &[state])).unwrap();
        let (mut program, machine, counts) =
            (Program::new(graph), Machine::default(), Arc::new(Mutex::new(Vec::new())));
        (0..4).for_each(|index| program.set_kernel(index, code(index)).unwrap());
        let (device, seen) = (machine.clone(), counts.clone());
        let count = Kernel::new(move |call| {
            let (view, seen) = (call.outputs()[0], seen.clone());
            device.state().queue("gpu", 0, move |memory| {
                memory.bytes("gpu", &view)[0] += 1;
                seen.lock().unwrap().push(memory.bytes("gpu", &view)[0]);
            });
            Ok(())
        });
        program.set_kernel(4, count).unwrap();
        let options = Options::default().with_replay(true);
        let mut runtime = program.compile(machine.clone(), &options, &Control::default()).unwrap();
        bind_new(&mut runtime, &machine, INPUT, 64, 0).unwrap();
        runtime.run().unwrap();
        for _ in 0..2 {
            runtime.release_arena().unwrap();
            assert_eq!(machine.state().bytes(), 64 + 64 + 1);
            assert_eq!(calls(&mut runtime, &machine, "allocate"), 1);
        }
        assert_eq!(*counts.lock().unwrap(), [0xde, 0xdf, 0xe0]);
    }
}
