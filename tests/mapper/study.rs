//! Networks and sweeps.

use plansmith::Status;
use plansmith::mapping::{Inputs, Method, SearchOptions, Study, Survey, Sweep};

use crate::common::repository;
use crate::search::limit;

fn study(layers: &str, sweeps: &[&str]) -> plansmith::Result<Study> {
    let mut inputs = Inputs::new();
    inputs.file(repository("examples/mapping/accelerator.yaml"));
    inputs.file(repository("examples/mapping/tables.yaml"));
    let sweeps: Vec<Sweep> = sweeps.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
    Study::new(&inputs, &[repository("examples/mapper").join(layers)], &sweeps)
}

fn survey(layers: &str, sweeps: &[&str]) -> Survey {
    study(layers, sweeps).unwrap().search(&SearchOptions::default(), &limit(5000)).unwrap()
}

#[test]
fn a_network_solves_equal_layers_once_and_adds_them_all() {
    let survey = survey("layers", &[]);
    let (layers, totals) = (&survey.designs[0].layers, survey.designs[0].totals.unwrap());
    assert_eq!((survey.searches, layers.len()), (3, 4));
    assert_eq!(layers[2].same_as.as_ref(), Some(&layers[1].name));
    assert_eq!(totals.cycles, layers.iter().map(|layer| layer.cycles.unwrap()).sum::<u64>());
    assert_eq!(totals.edp, totals.energy_pj * totals.cycles as f64);
    assert_eq!(survey.to_csv().lines().count(), 1 + 4 + 1);
}

#[test]
fn layers_come_in_the_order_of_their_numbers() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["conv10.yaml", "conv2.YML", "conv1.yaml", ".conv0.yaml", "notes.txt"] {
        std::fs::copy(repository("examples/mapping/conv.yaml"), folder.path().join(name)).unwrap();
    }
    let survey = survey(folder.path().to_str().unwrap(), &[]);
    let names: Vec<_> = survey.designs[0].layers.iter().map(|layer| &layer.name).collect();
    assert_eq!(names, ["conv1", "conv2", "conv10"]);
}

#[test]
fn a_sweep_scales_the_area_and_marks_the_front() {
    let survey =
        survey("layers/4-classifier.yaml", &["size:Global=8192,65536", "array:PE=2x2,8x8"]);
    let areas: Vec<f64> = survey.designs.iter().map(|design| design.area_um2).collect();
    // A quarter and twice the buffer of 380,000 um^2, whose periphery does not shrink as its cells do.
    let [small, large] = [areas[0], areas[2]].map(|area| (area - 4.0 * 2800.0) / 380_000.0);
    assert!((0.25..0.3).contains(&small) && (1.8..2.3).contains(&large), "{areas:?}");
    assert_eq!([areas[1] - areas[0], areas[3] - areas[2]].map(f64::round), [60.0 * 2800.0; 2]);
    for design in &survey.designs {
        let is_beaten = survey.designs.iter().any(|other| {
            other.area_um2 < design.area_um2
                && other.totals.unwrap().edp <= design.totals.unwrap().edp
        });
        assert_eq!(design.on_front, !is_beaten);
    }
    assert!(
        survey.notes[0].contains("as the estimated ones do") && survey.to_svg().contains("Pareto")
    );
}

#[test]
fn a_design_that_fits_nothing_is_reported_beside_the_others() {
    let mut inputs = Inputs::new();
    for name in ["accelerator", "tables", "conv"] {
        inputs.file(repository(&format!("examples/mapping/{name}.yaml")));
    }
    inputs.text("keep", "constraints: [{target: Registers, type: dataspace, keep: ['*']}]");
    let study = Study::new(&inputs, &[], &["size:Registers=2,64".parse().unwrap()]).unwrap();
    let survey = study.search(&SearchOptions::default(), &limit(2000)).unwrap();
    let [tiny, roomy] = &survey.designs[..] else { panic!() };
    assert_eq!((tiny.status, tiny.totals, tiny.on_front), (Status::Infeasible, None, false));
    assert!(tiny.layers[0].message.as_ref().unwrap().contains("Registers"));
    assert!(roomy.on_front && survey.status.has_answer());
}

#[test]
fn a_bad_sweep_is_refused_with_its_cause() {
    for (sweep, words) in [
        ("size:Globel=1", "Globel"),
        ("size:Global=0", "above 0"),
        ("size:DRAM=64", "no size"),
        ("array:Registers=2x2", "no array"),
        ("colour:PE=1", "no sweep"),
    ] {
        let refusal = study("layers", &[sweep]).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn results_start_with_the_summary() {
    let problem = "
        arch:
          arithmetic: {name: MAC, instances: 4}
          storage: [{name: RF, instances: 4, entries: 16}, {name: DRAM, technology: DRAM}]
        problem: {shape: gemm_ABZ, instance: {M: 8, N: 4, K: 6}}";
    let (options, control) = (SearchOptions::default(), plansmith::Control::default());
    let mut inputs = plansmith::mapping::Inputs::new();
    let solution = inputs.text("text", problem).load().unwrap().search(&options, &control).unwrap();
    let sweeps = ["size:RF=4,16".parse().unwrap()];
    let survey = Study::new(&inputs, &[], &sweeps).unwrap().search(&options, &control).unwrap();
    let least = survey.designs.iter().map(|each| each.totals.unwrap().edp).reduce(f64::min);
    for (json, objective) in
        [(solution.to_json(), solution.cost().map(|cost| cost.edp)), (survey.to_json(), least)]
    {
        let object: serde_json::Map<_, _> = serde_json::from_str(&json).unwrap();
        let keys: Vec<_> = object.keys().take(5).collect();
        assert_eq!(keys, ["status", "objective", "bound", "gap", "evaluations"]);
        assert_eq!(object["objective"].as_f64(), objective);
        assert!(object["gap"].as_f64().unwrap() < 1e-9 && object["evaluations"] != 0);
    }
}

#[test]
fn a_swept_size_costs_what_a_design_of_that_size_does() {
    let mut inputs = Inputs::new();
    for name in ["components", "conv", "mapping"] {
        inputs.file(repository(&format!("examples/mapping/{name}.yaml")));
    }
    let mut given = SearchOptions::default();
    given.method = Method::Given;
    let [swept, stated] = ["size:Global=131072", "define:KIB=256"].map(|sweep| {
        let study = Study::new(&inputs, &[], &[sweep.parse().unwrap()]).unwrap();
        let design = study.search(&given, &limit(1)).unwrap().designs.remove(0);
        [design.area_um2, design.totals.unwrap().energy_pj].map(|figure| figure as f32)
    });
    assert_eq!(swept, stated);
}

#[test]
fn a_sweep_in_json_means_what_its_flag_does() {
    let read = |text: &str| text.parse::<Sweep>();
    for (object, flag) in [
        (r#"{"size": "Global", "values": [4096, "8192"]}"#, "size:Global=4096,8192"),
        (r#"{"size": "Global", "values": ["64KiB"]}"#, "size:Global=64KiB"),
        (r#"{"array": "PE", "values": [[8, 4], "2x2", 16]}"#, "array:PE=8x4,2x2,16"),
        (r#"{"density": ["A", "B"], "values": [0.1, "50%"]}"#, "density:A+B=0.1,0.5"),
        (r#"{"define": "BITS", "values": [8, "x"]}"#, "define:BITS=8,x"),
    ] {
        assert_eq!(read(object).unwrap(), read(flag).unwrap());
    }
    let commas = read(r#"{"define": "KEEP", "values": ["max(1, 2)", ["A", "B"]]}"#).unwrap();
    let whole = vec!["max(1, 2)".into(), r#"["A","B"]"#.into()];
    assert_eq!(commas, Sweep::Define("KEEP".into(), whole));
    for (object, cause) in [
        (r#"{"size": "A", "array": "B", "values": [1]}"#, "exactly one"),
        (r#"{"sizes": "A", "values": [1]}"#, "`sizes`"),
        (r#"{"size": "A", "values": []}"#, "no values"),
        (r#"{"array": "A", "values": [[1, 2, 3]]}"#, "2x3"),
    ] {
        let message = read(object).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn searches_run_elsewhere_get_equal_parts_of_the_time() {
    let control = plansmith::Control::default().with_seconds(6.0).with_seed(7);
    let share = study("layers", &[]).unwrap().share(&control).unwrap();
    assert_eq!((share.seconds, share.evaluations, share.seed, share.threads), (2.0, None, 7, 1));
}
