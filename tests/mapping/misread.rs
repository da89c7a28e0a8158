//! Input that could be dropped or misread, and answers that cannot be.

use plansmith::mapping::{Inputs, Problem, SearchOptions, Study, Violation};
use plansmith::{Control, Status};

use crate::files::{ARCH, LAYER, MAPPING, assert_refused, cost, load};

const CONV: &str =
    "problem: {shape: cnn_layer, instance: {N: 1, K: 2, C: 2, P: 4, Q: 4, R: 3, S: 3, MORE}}";
const TREE: &str = "
architecture:
  version: 0.3
  subtree:
  - name: chip
    attributes: {SHARED}
    local:
    - {name: DRAM, class: DRAM}
    - {name: RF, class: regfile, attributes: {depth: 64}}
    - {name: MAC, class: intmac}";

/// The register file's words, with its capacity stated in another way.
fn words(capacity: &str, more: &str) -> u64 {
    let problem = load(&[&ARCH.replace("entries: 64", capacity), LAYER, more]).unwrap();
    problem.architecture().levels()[0].entries.unwrap()
}

#[test]
fn a_layers_key_is_honoured_or_refused() {
    let layer = |more: &str| CONV.replace("MORE", more);
    let workload = |more: &str| load(&[ARCH, &layer(more)]).unwrap().workload().clone();
    let strided = workload("Hstride: 2");
    assert_ne!(strided, workload(""));
    for same in [
        "HStride: 2",
        "h_stride: 2",
        "Hstride: 1, HSTRIDE: 2",
        "Hstride: step, step: 2",
        "Hstride: 2, G: 1, H: 9, name: conv1",
    ] {
        assert_eq!(workload(same), strided, "{same}");
    }
    let refusals = [
        ("G: 32", "no dimension or coefficient `G`"),
        ("stride: 2", "`stride`"),
        ("Hdilaton: 2", "write `Hdilation`"),
        ("Hstride: 3, HStride: 2", "with another value"),
        ("k: 4", "with another value"),
        ("density: 0.5", "`density`"),
    ];
    for (more, cause) in refusals {
        assert_refused(&[ARCH, &layer(more)], cause);
    }
    assert_refused(&[ARCH, &layer("}, Hstride: 2, x: {")], "`Hstride` belongs under `instance`");
    assert_refused(&[ARCH, &LAYER.replace("M: 8", "M: 1,024")], "1.yaml:1: `024` stands alone");
    assert_refused(&[ARCH, "problem:\n  shape: gemm\n  M: 1,024\n  N: 1\n  K: 1"], "no comma");
    assert_refused(&[ARCH, &LAYER.replace("M: 8", "M: 1.000")], "thousands separator");
}

#[test]
fn an_attribute_is_honoured_or_refused() {
    let refusals = [
        ("size: 128", "`size`; the level would have no bound"),
        ("slots: 128", "no bound"),
        ("entires: 128", "write `entries`"),
        ("entries: 64, read_bandwith: 1", "write `read_bandwidth`"),
        ("entries: 64, read_bw: 1", "use read_bandwidth"),
        ("entries: 64, energy: 3", "vector_access_energy"),
        ("entries: 64, double_buffered: true", "multiple_buffering"),
        ("entries: 64, bits: 8", "word_bits"),
    ];
    for (attributes, cause) in refusals {
        assert_refused(&[&ARCH.replace("entries: 64", attributes), LAYER], cause);
    }
    assert_eq!(words("size: 32, entries: 2 * size", ""), 64);
    assert_eq!(words("size_kb: 1, Word-Bits: 8", ""), 1024);

    let shared =
        load(&[&TREE.replace("SHARED", "datawidth: 8, read_bandwidth: 2"), LAYER]).unwrap();
    let registers = &shared.architecture().levels()[0];
    assert_eq!((registers.word_bits, registers.read_bandwidth), (8, Some(2.0)));
    assert_refused(&[&TREE.replace("SHARED", "datawith: 8"), LAYER], "write `datawidth`");
    let tree = TREE.replace("SHARED", "");
    assert_refused(
        &[&tree.replace("regfile,", "regfile, width: 8,"), LAYER],
        "`width` is not supported",
    );
    assert_refused(&[&tree.replace("regfile", "scratchpad"), LAYER], "`scratchpad` is no storage");
    assert_refused(&[&format!("{tree}\n    - {{name: Act, class: relu}}"), LAYER], "`relu`");
}

#[test]
fn a_section_or_a_definition_that_is_nearly_right_is_refused() {
    assert_refused(&[ARCH, LAYER, "constraint: [{target: RF}]"], "write `constraints`");
    assert_refused(&[ARCH, LAYER, "rules: [{target: RF}]"], "no section `rules`");
    assert_refused(&[ARCH, LAYER, "densities: {A: 0.5}"], "indent it");
    let mut inputs = Inputs::new();
    inputs.text("a", ARCH).text("b", LAYER).text("c", "variables: {columns: 4}");
    assert!(
        inputs.define("colums", "8").load().unwrap_err().to_string().contains("write `columns`")
    );
}

#[test]
fn a_tables_names_are_honoured_or_refused() {
    let tables = "
ERT:
  tables:
  - {name: chip.DRAM, actions: [{name: read, energy: 0}, {name: write, energy: 0}]}
  - {name: 'chip.RF[0..3]', actions: [{name: access, energy: 0.5}]}
  - {name: chip.MAC, actions: [{name: Compute, energy: 2}]}
ART: {tables: [{name: chip.RF, area: 3}]}";
    let priced = cost(&[ARCH, LAYER, MAPPING, tables]);
    let accesses = priced.levels[0]
        .tensors
        .iter()
        .map(|each| each.total_reads + each.total_fills + each.total_updates);
    assert_eq!(priced.energy_pj, 0.5 * accesses.sum::<u64>() as f64 + 2.0 * 192.0);
    let refusals = [
        ("chip.DRAM", "chip.MainMemory", "`chip.MainMemory`"),
        ("name: write", "name: wirte", "`wirte`"),
        ("Compute", "op", "`op`"),
        ("chip.RF,", "chip.Regs,", "`chip.Regs`"),
        ("energy: 0.5", "energy: 0,5", "`5` stands alone"),
        ("energy: 2", "energy: 2, unit: nJ", "`unit`"),
    ];
    for (from, to, cause) in refusals {
        assert_refused(&[ARCH, LAYER, &tables.replace(from, to)], cause);
    }
}

#[test]
fn numbers_and_expressions_mean_what_they_say() {
    let cases = [
        ("entries: 4k", 4000),
        ("entries: 4Ki", 4096),
        ("entries: 1e3", 1000),
        ("entries: 1024.0", 1024),
        ("entries: 4 KiB", 2048),
        ("sizeKB: 1MiB", 1 << 19),
        ("entries: 2**3**2", 512),
        ("entries: 8 + -2**2", 4),
        ("entries: 1 << 6", 64),
        ("entries: 'max(7 > 2, 0) + pow(2, 5, 3)'", 3),
        ("entries: '100 * round(0.256, 2)'", 26),
    ];
    for (capacity, expected) in cases {
        assert_eq!(words(capacity, ""), expected, "{capacity}");
    }
    assert_eq!(words("entries: 2 * SIZE", "variables: {SIZE: 1k}"), 2000);
    let arch = ARCH.replace("entries: 64", "entries: 64, compression_supported: yes");
    assert!(load(&[&arch, LAYER]).unwrap().architecture().levels()[0].compresses);
    for capacity in ["entries: A", "entries: 'A + 1'"] {
        let texts =
            [&ARCH.replace("entries: 64", capacity), LAYER, "variables: {A: 2 * B, B: 1 / 0}"];
        assert_refused(&texts, "2.yaml:1: cannot work out `1 / 0`: it divides by zero");
    }
}

#[test]
fn templates_read_design_files_only() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("level.jinja", "{name: {{ name.upper() }}, {{ what }} }");
    write("notes.txt", "a: private");
    std::os::unix::fs::symlink("notes.txt", folder.path().join("link.yaml")).unwrap();
    let design = "
arch:
  arithmetic: {name: MAC}
  storage:
{%- for name, what in {'rf': 'entries: 64', 'dram': 'technology: DRAM'}.items() %}
  - {% include 'level.jinja' %}{% include 'none.yaml' ignore missing %}
{%- endfor %}";
    let inside = |text: &str| Inputs::new().text("a", text).text("b", LAYER).folder(&folder).load();
    let problem = inside(design).unwrap();
    let names: Vec<_> = problem.architecture().levels().iter().map(|level| &level.name).collect();
    assert_eq!(names, ["RF", "DRAM"]);
    for call in [
        "{{ include('notes.txt') }}",
        "{{ include_text('link.yaml') }}",
        "{% include 'notes.txt' %}",
        "{{ include_all('*.txt') }}",
    ] {
        let message = inside(&format!("a: {call}")).unwrap_err().to_string();
        assert!(message.contains("reads only design files"), "{message}");
    }
    for call in ["include_text", "include", "path_exists", "find_path", "include_all"] {
        let text = format!("a: {{{{ {call}('{}/level.jinja') }}}}", folder.path().display());
        assert!(Problem::parse(&text).unwrap_err().to_string().contains("reads no file"), "{call}");
    }
}

#[test]
fn a_spatial_loop_fits_its_own_levels_children() {
    let arch = ARCH
        .replace("  - {name: DRAM", "  - {name: GLB, instances: 2, entries: 64}\n  - {name: DRAM");
    let mapping = MAPPING.replace("DRAM, type: spatial", "GLB, type: spatial");
    let cause =
        load(&[&arch, LAYER, &mapping]).unwrap().evaluate_given().unwrap().outcome.unwrap_err();
    assert_eq!((cause.violation, cause.needed, cause.available), (Violation::Fanout, 4, 2));
}

#[test]
fn the_outermost_keeper_holds_its_whole_share() {
    let mapping = format!("{MAPPING}- {{target: DRAM, type: bypass, bypass: [B, Z]}}");
    let cost = cost(&[ARCH, LAYER, &mapping]);
    let held: Vec<_> =
        cost.levels[0].tensors.iter().map(|each| (each.capacity, each.fills)).collect();
    assert_eq!(held, [(6, 48), (6, 0), (8, 0)]);
    let small = load(&[&ARCH.replace("64", "19"), LAYER, &mapping]).unwrap();
    let cause = small.evaluate_given().unwrap().outcome.unwrap_err();
    assert_eq!((cause.violation, cause.needed), (Violation::Capacity, 20));

    // Four register files share A's 48 words and Z's 32, and each needs one of B.
    let rules = "constraints: [{target: DRAM, type: bypass, bypass: [A, Z]}, {target: RF, type: bypass, keep: [B]}]";
    for (entries, status) in
        [("21", Status::Optimal), ("20", Status::Infeasible), ("4", Status::Infeasible)]
    {
        let problem = load(&[&ARCH.replace("64", entries), LAYER, rules]).unwrap();
        let found =
            problem.search(&SearchOptions::default(), &Control::default().with_seconds(60.0));
        assert_eq!(found.unwrap().status, status, "{entries}");
    }
}

#[test]
fn a_sweep_starts_no_search_after_its_time() {
    let mut inputs = Inputs::new();
    inputs.text("a", ARCH).text("b", LAYER);
    let study = Study::new(&inputs, &[], &["size:RF=32B,1KiB,2KiB".parse().unwrap()]).unwrap();
    assert_eq!(study.problems()[1].architecture().levels()[0].entries, Some(512));
    let survey =
        study.search(&SearchOptions::default(), &Control::default().with_seconds(0.0)).unwrap();
    let statuses: Vec<_> = survey.designs.iter().map(|design| design.status).collect();
    assert_eq!(statuses, [Status::Feasible, Status::Unknown, Status::Unknown]);
    assert!(survey.warnings[0].contains("the time ran out"));
    assert!("size:RF=1,024".parse::<plansmith::mapping::Sweep>().is_err());
}
