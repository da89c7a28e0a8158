//! The spellings of Timeloop's files, and what is refused.

use plansmith::ErrorKind;
use plansmith::mapping::{Cost, EnergySource, Inputs, Problem, Violation};

pub const ARCH: &str = "
arch:
  arithmetic: {name: MAC, instances: 4}
  storage:
  - {name: RF, instances: 4, entries: 64}
  - {name: DRAM, technology: DRAM, instances: 1}
";
pub const LAYER: &str = "problem: {shape: gemm-ABZ, instance: {M: 8, N: 4, K: 6}}\n";
pub const MAPPING: &str = "
mapping:
- {target: RF, type: temporal, factors: K=6, permutation: KMN}
- {target: DRAM, type: spatial, factors: N=4}
- {target: DRAM, type: temporal, factors: M=8}
";

pub fn load(texts: &[&str]) -> plansmith::Result<Problem> {
    let mut inputs = Inputs::new();
    for (index, text) in texts.iter().enumerate() {
        inputs.text(&format!("{index}.yaml"), text);
    }
    inputs.load()
}

pub fn cost(texts: &[&str]) -> Cost {
    load(texts).unwrap().evaluate_given().unwrap().outcome.unwrap()
}

pub fn assert_refused(texts: &[&str], words: &str) {
    let message = load(texts).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

pub fn assert_warns(texts: &[&str], words: &str) {
    let warnings = load(texts).unwrap().evaluate_given().unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.contains(words)), "{warnings:?}");
}

#[test]
fn every_spelling_gives_the_same_cost() {
    let expected = cost(&[ARCH, LAYER, MAPPING]);
    for factors in
        ["K6", "M1 K6 N1", "\"M=1,K=6\"", "[K=6, N=1]", "[K=2 * 3]", "K=0", "{K: 6}", "K = 6"]
    {
        assert_eq!(cost(&[ARCH, LAYER, &MAPPING.replace("K=6", factors)]), expected, "{factors}");
    }
    assert_eq!(cost(&[ARCH, LAYER, &MAPPING.replace("KMN", "[K, M]")]), expected);
    assert_eq!(
        cost(&[&format!("\u{feff}{ARCH}{LAYER}---{MAPPING}").replace('\n', "\r\n")]),
        expected
    );
    assert_eq!(
        cost(&["mapping: []", MAPPING, &LAYER.replace("M: 8", "M: 8, M: 8"), ARCH]),
        expected
    );
    let subtree = "
variables: {PES: 2 ** 2}
architecture:
  version: 0.3
  subtree:
  - name: System
    local: [{name: DRAM, class: DRAM}]
    subtree:
    - name: PE[1..PES]
      local:
      - {name: RF, class: regfile, attributes: {memory-depth: 64, word-bits: 16}}
      - {name: MAC, class: intmac}";
    assert_eq!(cost(&[subtree, LAYER, MAPPING]), expected);
}

#[test]
fn nodes_inherit_compute_and_complete_the_mapping() {
    let nodes = "
architecture:
  version: 0.4
  nodes:
  - !Container {name: top, attributes: {datawidth: 8, lanes: 'max(2, ceil(7 / 2))'}}
  - !Component {name: DRAM, class: DRAM, attributes: {width: 64}}
  - !Component {name: Off, class: SRAM, enabled: lanes > 4}
  - !Container {name: PE, spatial: {meshX: lanes}, constraints: {spatial: {maximize_dims: [[N]]}}}
  - !Parallel
    nodes:
    - !Component
      name: RF
      class: regfile
      attributes: {depth: width * 2, width: 'DRAM.attributes[\"width\"] // 4'}
      constraints: {dataspace: {keep: [Z]}, temporal: {factors_only: [K=6]}}
    - !Nothing {constraints: {dataspace: {keep: [A, B]}}}
  - !Component {name: MAC, class: intmac}";
    let problem =
        load(&[nodes, LAYER, "mapping: [{target: DRAM, type: temporal, factors: M=8}]"]).unwrap();
    let registers = &problem.architecture().levels()[0];
    assert_eq!((registers.entries, registers.block_size, registers.mesh_x), (Some(64), 2, 4));
    let evaluation = problem.evaluate_given().unwrap();
    let cost = evaluation.outcome.unwrap();
    assert_eq!((cost.cycles, cost.levels[0].tensors.len()), (48, 1));
    assert!(matches!(&evaluation.warnings[..], [only] if only.contains("names no node")));
    assert_eq!(
        Problem::parse(&problem.to_yaml().unwrap())
            .unwrap()
            .evaluate_given()
            .unwrap()
            .outcome
            .unwrap(),
        cost
    );
}

#[test]
fn templates_include_files_and_take_definitions() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("parts.yaml", ARCH);
    write("base.yaml", "base_ignore: &base {shape: gemm_ABZ, instance: {M: 1, N: 4, K: 6}}");
    write("map-1.yaml", MAPPING);
    write("loop.yaml", "{{ include_text('loop.yaml') }}");
    write(
        "top.jinja",
        "{{include_text('base.yaml')}}\nproblem: {<<<: *base, instance: {M: {{rows}} }}\narch: {{include('parts.yaml', 'arch')}}\nmapping: {{include_all('map-*.yaml', 'mapping')}}",
    );
    let mut inputs = Inputs::new();
    let missing = inputs.file(folder.path().join("top.jinja")).load().unwrap_err().to_string();
    assert!(
        missing.contains("top.jinja:2") && missing.contains("rows") && missing.contains("-D"),
        "{missing}"
    );
    assert_eq!(
        inputs.define("rows", "8").load().unwrap().evaluate_given().unwrap().outcome.unwrap(),
        cost(&[ARCH, LAYER, MAPPING])
    );
    assert_eq!(
        Problem::load([folder.path().join("loop.yaml")]).unwrap_err().kind(),
        ErrorKind::Limit
    );
    assert_refused(
        &["{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"],
        "limit",
    );
}

#[test]
fn bad_input_names_its_place_and_cause() {
    let arch = |from: &str, to: &str, words: &str| {
        assert_refused(&[&ARCH.replace(from, to), LAYER, MAPPING], words)
    };
    arch("entries: 64", "entries: SIZE", "0.yaml:5: cannot work out `SIZE`");
    arch("entries: 64", "entries: __import__('os')", "`__import__` is not a variable");
    arch("entries: 64", "entries: -3", "must be a whole number");
    arch("entries: 64", "entries: 64, entries: 32", "also given at 0.yaml:5");
    arch("entries: 64", "network-type: 'M:N'", "(M:N) is not supported");
    arch("entries: 64", "read_bandwidth: 0", "read_bandwidth is 0");
    arch("entries: 64", "width: 24", "width of 24 bits");
    arch("entries: 64", "width: 0", "block_size must be at least 1");
    arch("RF, instances: 4", "RF, instances: 3", "does not divide");
    let mapping = |from: &str, to: &str, words: &str| {
        assert_refused(&[ARCH, LAYER, &MAPPING.replace(from, to)], words)
    };
    mapping("K=6", "J=6", "2.yaml:3: there is no dimension `J`");
    mapping("target: RF", "target: L1", "no level `L1`; the levels are RF, DRAM");
    mapping("KMN", "KMK", "names K twice");
    mapping("type: spatial", "type: skew", "`skew` are not supported");
    mapping("permutation", "permutaton", "`permutaton` is not supported");
    assert_refused(&[ARCH, &LAYER.replace(", K: 6", "")], "no size for dimension K");
    assert_refused(&[ARCH, LAYER, "layout: [{target: RF}]"], "`layout` is not supported");
    assert_refused(
        &[ARCH, LAYER, "constraints: [{target: RF, type: temporal, factors: K=2 K=3}]"],
        "meets both",
    );
    assert_refused(&[ARCH, MAPPING], "no `problem`");
}

#[test]
fn doubtful_input_is_a_warning() {
    let rules = "constraints: {targets: [{target: RF, type: temporal, factors: K<=3}, {target: RF, type: dataspace, bypass: [A]}]}";
    assert_warns(&[ARCH, LAYER, MAPPING, rules], "factor of K is 6, against K<=3");
    assert_warns(&[ARCH, LAYER, MAPPING, rules], "A must bypass");
    let pruned = LAYER.replace("K: 6", "K: 6, densities: {A: 0.5}");
    assert_warns(&[ARCH, &pruned, MAPPING], "the density of A changes nothing");
    assert_warns(&[ARCH, LAYER, MAPPING, "ERT: {tables: []}"], "lacks an energy for MAC, RF, DRAM");
    assert_warns(
        &[&ARCH.replace("64", "64, vendor: 2"), LAYER, MAPPING],
        "nothing reads RF's `vendor`",
    );
}

#[test]
fn tables_give_energy_and_area() {
    let tables = "
ERT:
  version: 0.2
  tables:
    chip.PE[0..3].MAC: {mac_random: {energy: 3}}
    chip.PE[0..3].RF: {read: [{energy: 1}, {energy: 2}], write: {energy: 0}}
    chip.DRAM: {read: {energy: 0}, write: {energy: 0}, leak: {energy: 0.5}}
ART: {tables: [{name: 'chip.PE[0..3].RF', area: 10}, {name: chip.MAC, area: 1}]}";
    let cost = cost(&[ARCH, LAYER, MAPPING, tables]);
    assert_eq!(cost.energy_pj, 192.0 * 3.0 + (3.0 * 192.0 - 32.0) * 2.0 + 48.0 * 0.5);
    assert_eq!((cost.area_um2, cost.energy_source), (44.0, EnergySource::Table));
}

#[test]
fn an_invalid_mapping_says_how_much_is_needed() {
    let invalid = |arch: &str, mapping: &str| {
        let cause =
            load(&[arch, LAYER, mapping]).unwrap().evaluate_given().unwrap().outcome.unwrap_err();
        (cause.violation, cause.level.unwrap_or_default(), cause.needed, cause.available)
    };
    assert_eq!(
        invalid(&ARCH.replace("64", "24, multiple-buffering: 2"), MAPPING),
        (Violation::Capacity, "RF".into(), 13, 12)
    );
    assert_eq!(
        invalid(&ARCH.replace(": 4", ": 2"), MAPPING),
        (Violation::Fanout, "DRAM".into(), 4, 2)
    );
    assert_eq!(
        invalid(ARCH, &MAPPING.replace("K=6", "K=7")),
        (Violation::Factors, "".into(), 7, 6)
    );
}

#[test]
fn huge_counts_are_exact_or_refused() {
    let size = 1_000_003_u64;
    let layer = |size: u64| {
        format!("problem: {{shape: gemm_ABZ, instance: {{M: {size}, N: {size}, K: {size}}}}}")
    };
    let cost =
        cost(&[ARCH, &layer(size), "mapping: [{target: DRAM, type: temporal, factors: M0 N0 K0}]"]);
    assert_eq!((cost.computes, cost.cycles), (size.pow(3), size.pow(3)));
    assert_eq!(cost.levels[0].tensors[2].reads, size.pow(3) - size.pow(2));
    assert_eq!(load(&[ARCH, &layer(size * 4)]).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn templates_import_and_extend_others() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        Problem::load([folder.path().join(name)])
    };
    let library = "{% set unit = 4 %}{% macro size(n) %}{{ (n * unit) | int }}{% endmacro %}";
    let _ = write("sizes.jinja", library);
    let base = "
arch: {arithmetic: {name: MAC}, storage: [{name: Buffer}]}
problem:
  shape: gemm_ABZ
  instance: { {% block sizes %}M: {{ rows | default(2) }}{% endblock %}, K: {% block depth %}3{% endblock %} }";
    let _ = write("base.yaml", base);
    let middle = "{% extends 'base.yaml' %}{% import 'sizes.jinja' as sizes %}
        unused: {% block sizes %}{{ super() }}, N: {{ sizes.size(5) | trim }}{% endblock %}";
    assert_eq!(write("middle.yaml", middle).unwrap().workload().sizes(), [2, 20, 3]);
    let leaf = "{% extends 'middle.yaml' %}{% from 'sizes.jinja' import size as times_four %}
        {% set rows = 7 %}{% block depth %}{% for n in [2] %}{{ times_four(n) }}{% endfor %}{% endblock %}";
    assert_eq!(write("leaf.yaml", leaf).unwrap().workload().sizes(), [7, 20, 8]);

    let _ = write("notes.txt", "");
    let doubling = "{% set ns = namespace(a=[0]) %}{% for _ in range(30) %}{% set ns.a = [ns.a, ns.a] %}{% endfor %}{{ ns.a }}";
    let _ = write("doubling.jinja", doubling);
    for (text, cause) in [
        ("{% extends 'bad.yaml' %}", "nested includes"),
        ("{% import 'notes.txt' as notes %}", "only design files"),
        ("{% import 'sizes' ~ '.jinja' as sizes %}", "a path in quotes"),
        ("{% if x is defined %}{% extends 'base.yaml' %}{% endif %}", "outside every `if`"),
        ("\n{% import 'doubling.jinja' as big %}", "bad.yaml:2: the template passes the limit"),
    ] {
        let message = write("bad.yaml", text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_refused(&["{% import 'sizes.jinja' as sizes %}"], "text reads no file");
}
