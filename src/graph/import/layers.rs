//! Operators that combine many elements into one: convolutions, products, reductions.

use std::collections::BTreeMap;

use super::call::{Call, Outcome, axis, outputs};
use super::layout::axes_or_all;
use super::tensor::{Size, Tensor, broadcast};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::graph::Element;

pub(super) fn infer(call: &Call, operator: &str) -> Outcome {
    let own = |shape: Vec<Size>| call.input(0)?.shaped(shape);
    match operator {
        "Conv" | "com.microsoft.FusedConv" => outputs([own(convolution(call, 1)?)?]),
        "ConvInteger" => outputs([Tensor::new(Element::INT32, convolution(call, 1)?)?]),
        "QLinearConv" => outputs([call.input(7)?.shaped(convolution(call, 3)?)?]),
        "ConvTranspose" => outputs([own(transposed_convolution(call)?)?]),
        "MaxPool" | "AveragePool" | "LpPool" => {
            let input = call.shape(0, 3)?;
            let window = call.each("kernel_shape", input.len() - 2, 0)?;
            let shape = [&input[..2], &slide(call, &input[2..], &window)?].concat();
            outputs([own(shape.clone())?, Tensor::new(Element::INT64, shape)?])
        }
        "GlobalAveragePool" | "GlobalMaxPool" | "GlobalLpPool" => {
            let mut shape = call.shape(0, 2)?.to_vec();
            shape[2..].fill(1);
            outputs([own(shape)?])
        }
        "MatMul" => outputs([own(matrix_product(call, 1)?)?]),
        "MatMulInteger" => outputs([Tensor::new(Element::INT32, matrix_product(call, 1)?)?]),
        "QLinearMatMul" => outputs([call.input(7)?.shaped(matrix_product(call, 3)?)?]),
        "com.microsoft.MatMulNBits" => {
            let input = call.shape(0, 1)?;
            outputs([own([&input[..input.len() - 1], &[call.int("N", -1)]].concat())?])
        }
        "Gemm" => {
            let [mut a, mut b] = [call.shape(0, 1)?.to_vec(), call.shape(1, 2)?.to_vec()];
            for (shape, name) in [(&mut a, "transA"), (&mut b, "transB")] {
                let matrix = shape.len().saturating_sub(2)..;
                if call.int(name, 0) != 0 {
                    shape[matrix].reverse();
                }
            }
            ensure!(b.len() == 2 && a.last() == b.first(), "{a:?} cannot multiply {b:?}");
            outputs([own([&a[..a.len() - 1], &b[1..]].concat())?])
        }
        "Einsum" => outputs([own(einsum(call)?)?]),
        "Attention" => attention(call),
        "RNN" | "GRU" | "LSTM" => {
            let (input, weights) = (call.shape(0, 3)?, call.shape(2, 3)?);
            let (directions, hidden) = (weights[0], weights[2]);
            let (all, last) = match call.int("layout", 0) {
                0 => ([input[0], directions, input[1], hidden], [directions, input[1], hidden]),
                _ => ([input[0], input[1], directions, hidden], [input[0], directions, hidden]),
            };
            outputs([own(all.into())?, own(last.into())?, own(last.into())?])
        }
        "ArgMax" | "ArgMin" => {
            let axes = [axis(call.int("axis", 0), call.input(0)?.rank())?];
            outputs([Tensor::new(Element::INT64, reduced(call, &axes)?)?])
        }
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax"
        | "ReduceMean" | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => {
            outputs([reduction(call, operator)?])
        }
        "TopK" => {
            let mut shape = call.shape(0, 1)?.to_vec();
            let along = axis(call.int("axis", -1), shape.len())?;
            shape[along] =
                if call.opset < 10 { call.int("k", -1) } else { call.scalar(1)? as Size };
            outputs([own(shape.clone())?, Tensor::new(Element::INT64, shape)?])
        }
        "Resize" | "Upsample" => outputs([own(resized(call, operator)?)?]),
        "GridSample" => {
            let (input, grid) = (call.shape(0, 2)?, call.shape(1, 2)?);
            outputs([own([&input[..2], &grid[1..grid.len() - 1]].concat())?])
        }
        "RoiAlign" => {
            let (height, width) = (call.int("output_height", 1), call.int("output_width", 1));
            outputs([own(vec![call.shape(1, 1)?[0], call.shape(0, 2)?[1], height, width])?])
        }
        "NonZero" | "Unique" | "Compress" | "NonMaxSuppression" => {
            call.lacks_values.set(true);
            bail!("its shape depends on the contents of its inputs")
        }
        _ => Ok(None),
    }
}

/// The stride, the reach of the window, and the two pads along each axis.
fn windows(call: &Call, window: &[Size]) -> Result<Vec<[Size; 4]>> {
    let rank = window.len();
    let (strides, dilations) = (call.each("strides", rank, 1)?, call.each("dilations", rank, 1)?);
    let pads = call.each("pads", 2 * rank, 0)?;
    let are_positive = strides.iter().chain(&dilations).chain(window).all(|&size| size > 0);
    ensure!(are_positive, "its window, strides and dilations must be 1 or more");
    let along =
        |at: usize| [strides[at], (window[at] - 1) * dilations[at] + 1, pads[at], pads[at + rank]];
    Ok((0..rank).map(along).collect())
}

/// The places of a window along each axis.
fn slide(call: &Call, sizes: &[Size], window: &[Size]) -> Result<Vec<Size>> {
    let (is_same, rounds_up) =
        (call.text("auto_pad").starts_with(b"SAME"), call.int("ceil_mode", 0) != 0);
    let places = |(&size, [stride, reach, before, after]): (&Size, [Size; 4])| {
        let room = size + before + after - reach;
        if is_same {
            return Ok((size + stride - 1) / stride);
        }
        ensure!(room > -stride, "a window of {reach} does not fit in {size}");
        // A last window that would start in the padding is dropped.
        let has_extra =
            rounds_up && room % stride > 0 && (room / stride + 1) * stride < size + before;
        let is_beyond = rounds_up && room / stride * stride >= size + before;
        Ok(room / stride + 1 + Size::from(has_extra) - Size::from(is_beyond))
    };
    sizes.iter().zip(windows(call, window)?).map(places).collect()
}

fn convolution(call: &Call, weights: usize) -> Result<Vec<Size>> {
    let (input, weights) = (call.shape(0, 3)?, call.shape(weights, 3)?);
    let fits = input.len() == weights.len() && input[1] == weights[1] * call.int("group", 1);
    ensure!(fits, "the weights {weights:?} do not fit the input {input:?}");
    Ok([&[input[0], weights[0]], &slide(call, &input[2..], &weights[2..])?[..]].concat())
}

fn transposed_convolution(call: &Call) -> Result<Vec<Size>> {
    let (input, weights) = (call.shape(0, 3)?, call.shape(1, 3)?);
    ensure!(input.len() == weights.len(), "the weights {weights:?} do not fit the input {input:?}");
    let (rank, is_same) = (input.len() - 2, call.text("auto_pad").starts_with(b"SAME"));
    let extra = call.each("output_padding", rank, 0)?;
    let size = |(at, [stride, reach, before, after]): (usize, [Size; 4])| match is_same {
        true => input[at + 2] * stride,
        false => stride * (input[at + 2] - 1) + extra[at] + reach - before - after,
    };
    let sizes = match call.ints("output_shape").filter(|given| given.len() >= rank) {
        Some(given) => given[given.len() - rank..].to_vec(),
        None => windows(call, &weights[2..])?.into_iter().enumerate().map(size).collect(),
    };
    Ok([&[input[0], weights[1] * call.int("group", 1)], &sizes[..]].concat())
}

fn matrix_product(call: &Call, second: usize) -> Result<Vec<Size>> {
    let (a, b) = (call.shape(0, 1)?, call.shape(second, 1)?);
    let [(a_batch, a_matrix), (b_batch, b_matrix)] =
        [a, b].map(|shape| shape.split_at(shape.len().saturating_sub(2)));
    ensure!(a.last() == b_matrix.first(), "{a:?} cannot multiply {b:?}");
    Ok([&broadcast([a_batch, b_batch])?, &a_matrix[..a_matrix.len() - 1], &b_matrix[1..]].concat())
}

fn einsum(call: &Call) -> Result<Vec<Size>> {
    let equation =
        String::from_utf8_lossy(call.text("equation")).replace(' ', "").replace("...", ".");
    let (terms, result) =
        equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
    // The shape that each letter stands for, and how often it occurs.
    let mut letters: BTreeMap<char, (Vec<Size>, usize)> = BTreeMap::new();
    for (position, term) in terms.split(',').enumerate() {
        let named = term.chars().filter(|&letter| letter != '.').count();
        let mut rest = call.shape(position, named)?;
        let unnamed = rest.len() - named;
        for letter in term.chars() {
            let Some((own, after)) = rest.split_at_checked(if letter == '.' { unnamed } else { 1 })
            else {
                bail!("the term {term:?} does not fit its input");
            };
            let known = letters.entry(letter).or_default();
            (*known, rest) = ((broadcast([&*known.0, own])?, known.1 + 1), after);
        }
    }
    let once = letters.iter().filter(|(letter, known)| **letter == '.' || known.1 == 1);
    let result = result.map_or_else(|| once.map(|(letter, _)| letter).collect(), String::from);
    Ok(result
        .chars()
        .filter_map(|letter| letters.get(&letter))
        .flat_map(|known| known.0.clone())
        .collect())
}

fn attention(call: &Call) -> Outcome {
    let by_heads = |position, heads| match (call.shape(position, 0)?, call.int(heads, 0)) {
        (&[batch, heads, length, width], _) => Ok([batch, heads, length, width]),
        (&[batch, length, width], heads @ 1..) => Ok([batch, heads, length, width / heads]),
        (other, _) => bail!("{other:?} cannot be cut into heads"),
    };
    let [batch, heads, length, _] = by_heads(0, "q_num_heads")?;
    let (mut keys, mut values) = (by_heads(1, "kv_num_heads")?, by_heads(2, "kv_num_heads")?);
    let past = if call.optional(4).is_some() { call.shape(4, 4)?[2] } else { 0 };
    (keys[2], values[2]) = (keys[2] + past, values[2] + past);
    let queries = call.input(0)?;
    outputs([
        match queries.rank() {
            3 => queries.shaped([batch, length, heads * values[3]])?,
            _ => queries.shaped([batch, heads, length, values[3]])?,
        },
        queries.shaped(keys)?,
        call.input(2)?.shaped(values)?,
        queries.shaped([batch, heads, length, keys[2]])?,
    ])
}

fn reduced(call: &Call, axes: &[usize]) -> Result<Vec<Size>> {
    let kept = (call.int("keepdims", 1) != 0).then_some(1);
    let sizes = call.shape(0, 0)?.iter().enumerate();
    Ok(sizes.filter_map(|(at, &size)| if axes.contains(&at) { kept } else { Some(size) }).collect())
}

fn reduction(call: &Call, operator: &str) -> Result<Tensor> {
    let (input, axes) = (call.input(0)?, call.list("axes", 1)?.filter(|axes| !axes.is_empty()));
    let axes = axes.or((call.int("noop_with_empty_axes", 0) != 0).then(Vec::new));
    let tensor = input.shaped(reduced(call, &axes_or_all(axes, input.rank())?)?)?;
    let values = input.values.as_ref().filter(|_| tensor.count() == 1);
    Ok(tensor.filled(|_, _| {
        let values = values?.iter().copied();
        match operator {
            "ReduceProd" => Some(values.product()),
            "ReduceSum" => Some(values.sum()),
            "ReduceMax" => values.reduce(f64::max),
            "ReduceMin" => values.reduce(f64::min),
            _ => None,
        }
    }))
}

fn resized(call: &Call, operator: &str) -> Result<Vec<Size>> {
    let mut shape = call.shape(0, 0)?.to_vec();
    let axes = axes_or_all(call.ints("axes"), shape.len())?;
    if call.optional(3).is_some_and(|sizes| sizes.count() > 0) {
        let sizes = call.sizes(3)?;
        ensure!(sizes.len() == axes.len(), "it has the sizes {sizes:?} for {} axes", axes.len());
        let ratios = axes.iter().zip(&sizes).map(|(&at, &size)| size as f64 / shape[at] as f64);
        let common = match call.text("keep_aspect_ratio_policy") {
            b"not_larger" => ratios.reduce(f64::min),
            b"not_smaller" => ratios.reduce(f64::max),
            _ => None,
        };
        for (at, size) in axes.into_iter().zip(sizes) {
            shape[at] = common.map_or(size, |ratio| (ratio * shape[at] as f64).round() as Size);
        }
        return Ok(shape);
    }
    let scales = match call.attribute("scales") {
        Some(scales) => scales.floats.iter().map(|&scale| scale.into()).collect(),
        None => call.values(if operator == "Resize" && call.opset > 10 { 2 } else { 1 })?.to_vec(),
    };
    ensure!(scales.len() == axes.len(), "it has the scales {scales:?} for {} axes", axes.len());
    for (at, scale) in axes.into_iter().zip(scales) {
        // In single precision, where 0.7 of 10 is 7.
        shape[at] = (shape[at] as f32 * scale as f32) as Size;
    }
    Ok(shape)
}
