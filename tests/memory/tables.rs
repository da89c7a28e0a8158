//! MiniMalloc's CSV.

use plansmith::Status;
use plansmith::memory::{Buffer, Options, Problem};

use crate::counted;

#[test]
fn every_header_gives_the_same_buffers() {
    let expected = [Buffer::new("a", 0..9, 8).with_gap(2..4, 0..0).with_gap(5..6, 2..4)];
    for text in [
        "id,lower,upper,size,gaps\na,0,9,8,2-4 5-6@2:4\n",
        "buffer,begin,end,size,gaps\na,0,8,8,2-3 5-5@2:4\n",
        "\u{feff}Buffers\r\n\r\nSize;Buffer ID;Start;Upper;Gaps;Hint\r\n;;;\r\n8;a;0;9;5-6@2:4 2-4;-1\r\n",
    ] {
        assert_eq!(Problem::parse(text).unwrap().buffers(), expected, "{text}");
    }
}

#[test]
fn the_output_keeps_the_columns() {
    let written = |text| {
        let problem = Problem::parse(text).unwrap();
        problem.to_csv(Some(&problem.plan(&Options::default(), &counted(1000)).unwrap())).unwrap()
    };
    assert_eq!(
        written("buffer,note,start,end,size\na,\"x,y\",0,0,4\n"),
        "buffer,note,start,end,size,offset\na,\"x,y\",0,0,4,0\n"
    );
    assert_eq!(
        written("id,offset,lower,upper,size\na,,0,1,4\nb,0,0,1,2\n"),
        "id,offset,lower,upper,size\na,2,0,1,4\nb,0,0,1,2\n"
    );
}

#[test]
fn a_built_problem_survives_its_file() {
    let mut problem = Problem::new();
    problem
        .add_buffer(
            Buffer::new("a", -5..9, 8).with_alignment(4).with_gap(-3..-1, 1..2).with_hint(4),
        )
        .unwrap();
    problem.add_buffer(Buffer::new("b, c", 0..1, 0).with_offset(16)).unwrap();
    assert_eq!(
        Problem::parse(&problem.to_csv(None).unwrap()).unwrap().buffers(),
        problem.buffers()
    );
}

#[test]
fn mistakes_are_named() {
    for (rows, expected) in [
        ("a,5,3,1,", "line 2: buffer \"a\": its lifetime ends at 3, before it starts at 5"),
        ("a,0,1,1,\na,0,1,1,", "line 3: buffer \"a\": an earlier buffer has the same id"),
        (
            "a,0,1,1152921504606846976,\nb,0,1,1,",
            "line 3: buffer \"b\": 1152921504606846977 bytes in all is past",
        ),
        ("a,0,1,99999999999999999999,", "buffer \"a\": line 2, column size"),
        ("a,0,1,4,\nb,1,2,5,\nTotal,1,3,9,", "line 4: this looks like a row of totals"),
        ("a,0,1,-4,", "-4 is negative"),
        ("a,0,,4,", "column upper: the cell is empty"),
        ("a,0,4,4,3", "\"3\" is not a gap"),
        ("a,0,4,4,3-5", "is not a part of its lifetime"),
        ("a,0,4,4,0-2 1-3", "overlaps the one before"),
        ("a,0,4,4,0-2@0:5", "is not a part of its 4 bytes"),
    ] {
        let message =
            Problem::parse(&format!("id,lower,upper,size,gaps\n{rows}")).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(Problem::parse("id,lower,upper,end,size\n").is_err());
    assert!(Problem::parse("id,start,end,size\na,4,3,1").is_err());
}

#[test]
fn fixed_offsets_that_clash_leave_no_plan() {
    let problem = Problem::parse("id,lower,upper,size,offset\na,0,2,4,0\nb,1,3,4,3\n").unwrap();
    let plan = problem.plan(&Options::default(), &counted(10)).unwrap();
    assert_eq!(plan.status, Status::Infeasible);
    assert!(
        problem
            .to_csv(Some(&plan))
            .unwrap_err()
            .to_string()
            .contains("\"a\" and \"b\" both use byte 3")
    );
}

#[test]
fn the_ends_of_time_and_an_empty_table_are_planned() {
    let far = format!("a,{},{},4\nb,0,1,3\nc,1,2,5", i64::MIN, i64::MAX);
    for (rows, bytes) in [("", 0), (&*far, 9)] {
        let problem = Problem::parse(&format!("id,lower,upper,size\n{rows}")).unwrap();
        let plan = problem.plan(&Options::default(), &counted(1000)).unwrap();
        assert_eq!((plan.status, plan.arena_bytes), (Status::Optimal, bytes));
        assert!(plan.to_svg().contains("</svg>"));
    }
}

#[test]
fn other_spellings_are_honoured_and_labels_are_listed() {
    let text =
        "Name,layer,first_use,last_use,bytes,Align,note_bank\nA,x,0,1,100,64,\nB,y,1,2,81,64,\n";
    let plan = Problem::parse(text).unwrap().plan(&Options::default(), &counted(1000)).unwrap();
    assert_eq!((plan.offsets(), plan.arena_bytes), (vec![0, 128], 209));
    assert_eq!(plan.carried_columns, ["layer", "note_bank"]);
    let start = r#"{"status":"optimal","objective":209.0,"bound":209.0,"gap":0.0,"evaluations":"#;
    assert!(plan.to_json().starts_with(start));
}

#[test]
fn a_column_that_may_change_the_plan_is_never_dropped() {
    for (column, cause) in [
        ("alignmnet", "is it alignment?"),
        ("ofset", "is it offset?"),
        ("Alignment (B)", "is it alignment?"),
        ("requiredAlign", "may change the plan"),
        ("alias_of", "may change the plan"),
        ("align,alignment", "mean the same"),
    ] {
        let error =
            Problem::parse(&format!("id,lower,upper,size,{column}\na,0,1,1,8")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn each_device_has_its_arena() {
    let text =
        "id,lower,upper,size,device,offset\nA,0,2,100,sram,0\nB,1,3,80,dram,0\nC,0,9,1,sram,";
    let problem = Problem::parse(text).unwrap();
    let plan = problem.plan(&Options::default(), &counted(1000)).unwrap();
    let arenas: Vec<_> = plan.arenas.iter().map(|arena| (&*arena.device, arena.bytes)).collect();
    assert_eq!(arenas, [("sram", 101), ("dram", 80)]);
    let verdict = problem.check(&plan.offsets(), &Options::default()).unwrap();
    assert_eq!((verdict.valid, verdict.arena_bytes), (true, 181));
    assert!(!problem.check(&[0, 0, 0], &Options::default()).unwrap().valid);
}

#[test]
fn ids_that_look_like_formulas_come_back_as_they_were() {
    let problem =
        Problem::parse("id,lower,upper,size\n-a,0,1,1\n=b,0,1,1\n'c,0,1,1\n-1,0,1,1").unwrap();
    let written = problem.to_csv(None).unwrap();
    assert!(written.contains("'=b"));
    assert_eq!(Problem::parse(&written).unwrap().buffers(), problem.buffers());
}
