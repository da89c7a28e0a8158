//! Reading a table of runs.

use plansmith::estimate::Estimates;

fn figures(csv: &str) -> Vec<(f64, u64)> {
    Estimates::parse(csv).unwrap().rows.iter().map(|row| (row.time_s, row.memory_bytes)).collect()
}

#[test]
fn a_spreadsheets_habits_and_other_columns_change_nothing() {
    let clean = figures(
        "layers,hidden,gpu,gpus,activation_checkpointing\n32,4096,A100,8,1\n24,2048,H100,4,0\n",
    );
    let saved = "\u{feff}My runs\r\n\r\nLayers;Hidden;GPU;GPUs;Activation_Checkpointing;step_time_s;status\r\n\
        32;4096.0;a100;8;TRUE;3;oom\r\n;;;;;;\r\n24;2048;h100;4;FALSE;9;ok\r\n";
    assert_eq!(figures(saved), clean);
}

#[test]
fn writing_out_what_was_assumed_gives_the_same_estimate() {
    for (names, cells) in [("layers,gpus", "24,8"), ("hidden,input_tokens", "4096,100")] {
        let sparse = Estimates::parse(&format!("{names}\n{cells}")).unwrap().rows.remove(0);
        let stated = sparse.assumed.iter().filter(|(_, value)| !value.contains(' '));
        let (names, cells) = stated
            .fold((names.to_string(), cells.to_string()), |all, (name, value)| {
                (format!("{},{name}", all.0), format!("{},{value}", all.1))
            });
        assert!(names.contains("vocab"));
        assert_eq!(figures(&format!("{names}\n{cells}")), [(sparse.time_s, sparse.memory_bytes)]);
    }
}

#[test]
fn a_bad_row_names_its_line_and_the_cause() {
    let cases = [
        ("layers,gpu\n2,TPU", "tflops"),
        ("gpu,gpus\nA100,8", "give layers and hidden"),
        ("layers,hidden\n2,-4", "hidden"),
        ("layers,gpus,dp,tp,pp\n2,8,2,2,1", "dp · tp · pp is 4"),
        ("layers,zero_stage\n2,4", "0 to 3"),
        ("layers,gpu,dtype\n2,A100,fp8", "fp8"),
        ("layers,interconnect\n2,pigeons", "pigeons"),
    ];
    for (csv, expected) in cases {
        let message = Estimates::parse(csv).unwrap_err().to_string();
        assert!(message.contains("line 2") && message.contains(expected), "{message}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_answers_for_every_row() {
    use crate::common::plansmith;
    let run = plansmith(&["estimate", "examples/estimate/runs.csv", "--json"]);
    let fits: Vec<_> =
        run.json()["rows"].as_array().unwrap().iter().map(|row| row["fits"] == true).collect();
    assert_eq!((run.status, fits), (0, vec![true, false, true, true]));
    assert!(plansmith(&["estimate", "examples/estimate/runs.csv"]).stdout.contains("Assumed"));
}
