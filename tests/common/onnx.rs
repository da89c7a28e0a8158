//! ONNX files, written field by field.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number(tag: u64, value: i64) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

/// A model with the input `x` of batch × 4 × 6 × 6 floats, and a node for each line such as
/// `y Concat x,x axis=1`. An argument such as `[0;-1]` is a constant; the output is `y`.
pub fn model(lines: &str) -> Vec<u8> {
    let numbers =
        |list: &str| list.split(';').map(|one| one.parse().unwrap()).collect::<Vec<i64>>();
    let sizes =
        [field(2, "batch"), number(1, 4), number(1, 6), number(1, 6)].map(|size| field(1, size));
    let kind = field(1, [number(1, 1), field(2, sizes.concat())].concat());
    let mut graph =
        [field(11, [field(1, "x"), field(2, kind)].concat()), field(12, field(1, "y"))].concat();
    let mut constants = std::collections::BTreeSet::new();
    for line in lines.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let mut node = field(4, words[1]);
        node.extend(words[0].split(',').flat_map(|name| field(2, name)));
        node.extend(words[2].split(',').flat_map(|name| field(1, name)));
        constants.extend(words[2].split(',').filter(|name| name.starts_with('[')));
        for (name, list) in words[3..].iter().filter_map(|word| word.split_once('=')) {
            let tag = if list.contains(';') { 8 } else { 3 };
            let values = numbers(list).into_iter().flat_map(|value| number(tag, value));
            node.extend(field(5, [field(1, name), values.collect()].concat()));
        }
        graph.extend(field(1, node));
    }
    for name in constants {
        let values = numbers(name.trim_matches(['[', ']']));
        let raw: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        graph.extend(field(
            5,
            [number(1, values.len() as i64), number(2, 7), field(8, name), field(9, raw)].concat(),
        ));
    }
    [number(1, 8), field(7, graph), field(8, number(2, 18))].concat()
}
