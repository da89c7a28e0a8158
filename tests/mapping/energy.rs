//! Estimates of energy and area.

use plansmith::mapping::{EnergySource, Problem};

use crate::common::repository;
use crate::files::{LAYER, assert_refused, cost, load};

const DESIGN: &str = "
architecture:
  version: 0.4
  subtree:
  - name: chip
    attributes: {technology: 45nm, datawidth: 16}
    local:
    - {name: DRAM, class: DRAM, attributes: {type: HBM2, width: 64}}
    - {name: Buffer, class: storage, subclass: SRAM, attributes: {depth: 512, width: 64}}
    - {name: MAC, class: intmac}
mapping: [{target: Buffer, type: temporal, factors: M=8 N=4 K=6}]";
const HALVES: &str = "
components:
  classes:
  - name: halves
    attributes: {width: must_specify, depth: must_specify, half: width / 2}
    subcomponents: [{name: 'side[1..2]', class: SRAM, attributes: {width: half, depth: depth}}]
    actions:
    - {name: read, subcomponents: [{name: 'side[1..2]', actions: [{name: read}]}]}
    - {name: write, subcomponents: [{name: 'side[1]', actions: [{name: write, energy_scale: 3}]}]}";

/// A level's energies to read and to write, and its area.
fn figures(texts: &[&str], level: usize) -> [f64; 3] {
    let problem = load(&[texts, &[LAYER]].concat()).unwrap();
    let level = &problem.architecture().levels()[level];
    [level.energy_pj["read"], level.energy_pj["write"], level.area_um2]
}

#[test]
fn an_sram_on_the_grid_costs_what_was_measured() {
    let grid = std::fs::read_to_string(repository("src/mapping/energy/figures/sram.csv")).unwrap();
    let rows = grid.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().unwrap()));
    let rows: Vec<Vec<f64>> = rows.map(Iterator::collect).collect();
    for row in rows.iter().step_by(7) {
        let [nm, banks, ports, width, depth, read, write, _, area] = row[..] else { panic!() };
        let size = format!("depth: {depth}, width: {width}, n_banks: {banks}, n_rw_ports: {ports}");
        let design =
            DESIGN.replace("depth: 512, width: 64", &size).replace("45nm", &format!("{nm}nm"));
        let found = figures(&[&design], 0);
        assert_eq!(
            found.map(|each| each as f32),
            [read, write, area].map(|each| each as f32),
            "{row:?}"
        );
    }
}

#[test]
fn dram_costs_by_its_type_and_everything_by_its_node() {
    assert_eq!(figures(&[DESIGN], 1), [3.9 * 64.0, 3.9 * 64.0, 0.0]);
    assert_eq!(figures(&[&DESIGN.replace("HBM2", "ddr3")], 1)[0], 70.0 * 64.0);
    let at = |nm: u32| {
        let cost = cost(&[&DESIGN.replace("45nm", &format!("{nm}nm")), LAYER]);
        assert_eq!(cost.energy_source, EnergySource::Estimate);
        [cost.compute_energy_pj, cost.levels[0].tensors[0].energy_pj, cost.area_um2]
    };
    for pair in [7, 16, 28, 45, 65, 130].map(at).windows(2) {
        assert!(
            (0..3).all(|each| 0.0 < pair[0][each] && pair[0][each] < pair[1][each]),
            "{pair:?}"
        );
    }
}

#[test]
fn a_compound_class_is_the_sum_of_its_parts() {
    let [read, write, area] = figures(&[&DESIGN.replace("512, width: 64", "512, width: 32")], 0);
    let whole = figures(&[&DESIGN.replace("subclass: SRAM", "subclass: halves"), HALVES], 0);
    assert_eq!(whole, [2.0 * read, 3.0 * write, 2.0 * area]);
}

#[test]
fn what_cannot_be_estimated_is_named() {
    let edited = |old: &str, new: &str, cause: &str| {
        assert_refused(&[&DESIGN.replace(old, new), LAYER], cause);
    };
    edited(
        "subclass: SRAM",
        "subclass: rram",
        "0.yaml:9: cannot estimate Buffer: the class `rram`",
    );
    edited("subclass: SRAM", "subclass: rram", "Give its figures in an ERT");
    edited("HBM2", "HBM9", "`HBM9` is none of");
    edited("45nm", "small", "write a node such as 45nm");
    let compound = DESIGN.replace("subclass: SRAM", "subclass: halves");
    let endless = HALVES.replace("class: SRAM", "class: halves");
    assert_refused(&[&compound, LAYER, &endless], "classes within classes");
    assert_refused(
        &[&compound, LAYER, &HALVES.replace("name: write, sub", "name: store, sub")],
        "needs the actions",
    );
    assert_refused(
        &[DESIGN, LAYER, "globals: {accelergy_plug_ins: [mine]}"],
        "`accelergy_plug_ins`",
    );
}

#[test]
fn a_gap_in_the_tables_is_estimated_and_named() {
    let table = "ERT: {tables: [{name: chip.Buffer, actions: [{name: access, energy: 7}]}]}";
    let problem: Problem = load(&[DESIGN, LAYER, table]).unwrap();
    let evaluation = problem.evaluate_given().unwrap();
    assert_eq!(evaluation.warnings, ["the ERT lacks an energy for MAC, DRAM; estimates stand in"]);
    let sources = evaluation.outcome.unwrap().levels.into_iter().map(|level| level.energy_source);
    assert!(sources.eq([EnergySource::Table, EnergySource::Estimate]));
}

#[test]
fn a_designs_own_tables_price_its_cells_and_converters() {
    let design = "
problem: {shape: gemm_ABZ, instance: {M: 1, N: 1, K: 4}}
mapping: [{target: Buffer, type: spatial, factors: K=4}, {target: Cell, type: dataspace, keep_only: [B]}]
architecture:
  version: 0.3
  subtree:
  - name: chip
    attributes: {technology: 32nm}
    local:
    - {name: Buffer, class: SRAM, attributes: {depth: 64, width: 16, network_read: Converters}}
    - name: Converters
      class: SimpleMulticast
      subclass: converters
      attributes: {datawidth: 16, action_name: transfer, multicast_factor_argument: targets}
    subtree:
    - name: PE[0..3]
      local:
      - {name: Cell, class: cell_storage, attributes: {depth: 1, width: 16}}
      - {name: MAC, class: compute, subclass: cell, attributes: {states: STATES}}
compound_components:
  classes:
  - name: cell_storage
    subcomponents: [{name: cell, class: cell, attributes: {states: 2}}]
    actions: [{name: read, subcomponents: [{name: cell, actions: [{name: idle}]}]}]
  - name: converters
    attributes: {columns: 4}
    subcomponents: [{name: one, class: DAC}]
    actions:
    - name: transfer
      arguments: {targets: 1..columns}
      subcomponents: [{name: one, actions: [{name: convert, action_share: targets}]}]";
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("own.table.yaml", "{name: own, technology: 32nm, accuracy: 100, path_to_data_dir: .}"),
        (
            "cell.csv",
            "technology,states,action,energy,area,comment\r\n32nm,1,compute,9,9,\r\n32nm,2,compute,1.5E-1,3,pJ\r\n32nm,2,mac_random,1.5E-1,3,\r\n32nm,2,mac_gated,0,3,",
        ),
        ("DAC.csv", "Action;Energy;Area\nconvert;2;100"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let load = |states: &str| {
        let mut inputs = plansmith::mapping::Inputs::new();
        inputs.text("design", design).define("STATES", states);
        inputs.file(folder.path().join("own.table.yaml")).load()
    };
    let evaluation = load("2").unwrap().evaluate_given().unwrap();
    assert!(evaluation.warnings.iter().any(|each| each.contains("Cell has no `write`")));
    let cost = evaluation.outcome.unwrap();
    assert_eq!(cost.compute_energy_pj, 4.0 * 0.15);
    // Four words of each operand go to one cell each, and one of the output to all four.
    let networks: f64 = cost.levels.iter().map(|level| level.network_pj).sum();
    assert_eq!(networks, 8.0 * 2.0 + 4.0 * 2.0);
    let message = load("3").unwrap_err().to_string();
    assert!(message.contains("cannot estimate MAC: no row in the tables of `cell`"), "{message}");
}
