//! Timeloop's other forms of input, and the files that it writes.

use plansmith::mapping::{Export, Inputs, Problem};

use crate::cases::{answer, exact_differences};
use crate::files::{ARCH, LAYER, MAPPING, assert_refused, assert_warns, cost, load};
use crate::random::{Design, Options};
use crate::timeloop;

#[test]
fn exported_files_read_back_the_same() {
    for seed in 0..60 {
        let design =
            Design::random(seed, Options { windows: true, switches: false, most_computes: 5000 });
        let mut file =
            if seed % 3 == 0 { design.with_ragged_edges(seed) } else { design }.to_json();
        let problem = Problem::parse(&file.to_string()).unwrap();
        let expected = answer(&problem, problem.mapping().unwrap());
        let export = |kind| problem.export(kind, None).unwrap();
        assert_eq!(
            exact_differences(&timeloop::parse(&export(Export::Stats)), &expected),
            [""; 0],
            "seed {seed}"
        );

        file.as_object_mut().unwrap().retain(|key, _| key != "mapping" && key != "ERT");
        let again = load(&[&file.to_string(), &export(Export::Map), &export(Export::Ert)]).unwrap();
        let found = answer(&again, again.mapping().unwrap());
        for key in ["cycles", "energy_pj", "levels", "loop_nest"] {
            assert_eq!(found.get(key).unwrap(), &expected[key], "seed {seed}");
        }
    }
}

#[test]
fn a_printed_nest_is_a_mapping() {
    let nest = "
DRAM [ A:48 (48) B:24 (24) Z:32 (32) ]
--------------------------------------
| for M in [0:8)
|   for N in [0:4) (Spatial-X)

RF [ A:6 (6) B:6 (6) Z:1 (1) ]
------------------------------
|     for K in [0:6)
";
    assert_eq!(cost(&[ARCH, LAYER, nest]), cost(&[ARCH, LAYER, MAPPING]));
    assert_refused(&[ARCH, LAYER, &nest.replace("K in", "K of")], "2.yaml:9: expected a level");
}

#[test]
fn libconfig_says_what_yaml_does() {
    let text = r#"
// The design.
arch : {
  arithmetic = { name = "MAC"; instances = 4; };
  storage = ( { name = "RF"; instances = 4; entries = 64L; }, # Innermost first.
              { name = "DR" "AM"; technology = "DRAM"; /* one */ instances = 1; } );
};"#;
    let read =
        |text: &str| Inputs::new().text("a.cfg", text).text("b", LAYER).text("c", MAPPING).load();
    assert_eq!(
        read(text).unwrap().evaluate_given().unwrap().outcome.unwrap(),
        cost(&[ARCH, LAYER, MAPPING])
    );
    let message = read(&text.replace("64L; },", "64L; }")).unwrap_err().to_string();
    assert!(message.starts_with("a.cfg:6"), "{message}");
    assert!(read(&format!("a = {}", "(".repeat(100_000))).is_err());
    assert!(
        text.char_indices()
            .skip(1)
            .all(|(end, _)| end + 2 >= text.len() || read(&text[..end]).is_err())
    );
}

#[test]
fn one_of_several_sets_of_constraints_is_chosen_by_name() {
    let sets = "
mapspace:
  constraints: lean
  constraints_lean: [{target: RF, type: datatype, bypass: [A], stream: [B]}]
  constraints_full: [{target: RF, type: datatype, keep: [A]}]";
    assert_warns(&[ARCH, LAYER, MAPPING, sets], "A must bypass");
    let full = load(&[ARCH, LAYER, MAPPING, &sets.replace(": lean", ": full")]).unwrap();
    assert_eq!(full.evaluate_given().unwrap().warnings, [""; 0]);
    assert_refused(&[ARCH, LAYER, &sets.replace(": lean", ": thin")], "constraints_thin");
}

#[test]
fn an_error_names_the_templates_own_line() {
    let template = "{# Two
lines. #}
{% macro name(n) %}
ignore_{{ n }}
{% endmacro %}
{% set word %} 1 {% endset %}
{% for n in range(5) %}
{{ name(n) | trim }}: {{ word | trim | length }}
{% endfor %}
globals:
  expression_custom_functions: [{{ word | trim | length }}.py]
";
    assert_refused(&[ARCH, LAYER, template], "2.yaml:11: `expression_custom_functions` is not");
    assert_refused(
        &[ARCH, LAYER, &template.replace("ignore_{{ n }}", "layout")],
        "2.yaml:8: `layout`",
    );
}

#[test]
fn an_unstated_mesh_has_the_rows_of_the_level_above() {
    let arch = ARCH.replace("instances: 4, entries", "instances: 4, meshX: 2, entries");
    let problem = load(&[&arch, LAYER]).unwrap();
    let compute = problem.architecture().compute();
    assert_eq!((compute.mesh_x, compute.mesh_y), (2, 2));
}
