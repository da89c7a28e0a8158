//! Values that an in-place write destroys, against a run that follows every byte.

use plansmith::memory::{Graph, Kernel, Options, Role, Tensor};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::seeded;
use crate::counted;

#[test]
fn a_destroyed_value_is_refused_and_fails_the_check() {
    for (reader, output, cause) in [
        (
            r#"{"name": "late", "inputs": ["a", "b"]}"#,
            "b",
            r#"kernel "late" reads "a" after kernel "relu""#,
        ),
        (r#"{"name": "late", "inputs": ["view"]}"#, "b", r#"kernel "late" reads "view" after"#),
        (r#"{"name": "late"}"#, "view", r#"the output "view" is needed after"#),
        (r#"{"name": "early", "inputs": ["a"], "stream": 1}"#, "b", r#"while kernel "early""#),
    ] {
        let mut kernels = [r#"{"name": "relu", "inputs": ["a"], "outputs": ["b"]}"#, reader];
        kernels.sort_by_key(|kernel| !kernel.contains("early"));
        let text = format!(
            r#"{{"tensors": [{{"name": "a", "bytes": 64}}, {{"name": "b", "bytes": 64, "base": "a"}},
                {{"name": "view", "bytes": 8, "base": "a"}}],
                "kernels": [{{"name": "conv", "outputs": ["a"]}}, {}]}}"#,
            kernels.join(",")
        );
        let named = format!(r#""name": "{output}","#);
        let graph =
            Graph::parse(&text.replace(&named, &format!(r#"{named} "role": "output","#))).unwrap();
        let error = graph.plan(&Options::default(), &counted(10)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(graph.check(&[0; 3], &Options::default()).unwrap().violation, Some(error));
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    /// All tensors are parts of one input, whose bytes are stamped with their writers.
    #[test]
    fn hazards_match_a_run_byte_by_byte(seed: u64) {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut graph = Graph::new("cpu", 1).unwrap();
        graph.add_tensor(Tensor::new("t0", 12).with_role(Role::Input)).unwrap();
        let (mut memory, mut values, mut is_sound) = (vec![0; 12], vec![(0..12, vec![0; 12])], true);
        for index in 1..5 {
            let [base, input] = [(); 2].map(|()| rng.random_range(0..index));
            let (inside, stamps) = values[base].clone();
            let from = rng.random_range(0..=inside.len());
            let to = rng.random_range(from..=inside.len());
            let bytes = inside.start + from..inside.start + to;
            let tensor = Tensor::new(format!("t{index}"), bytes.len() as u64);
            graph.add_tensor(tensor.with_base(base, from as u64)).unwrap();
            let is_view = rng.random_ratio(1, 3);
            let outputs = if is_view { vec![] } else { vec![index] };
            graph.add_kernel(Kernel::new(format!("k{index}"), &[input], &outputs)).unwrap();
            is_sound &= memory[values[input].0.clone()] == values[input].1;
            if !is_view {
                memory[bytes.clone()].fill(index);
            }
            values.push((bytes.clone(), if is_view { &stamps[from..to] } else { &memory[bytes] }.to_vec()));
        }
        prop_assert_eq!(graph.check(&[0; 5], &Options::default()).unwrap().valid, is_sound);
    }
}
