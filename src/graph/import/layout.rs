//! Operators that make, move or pick elements without computing on them.

use super::call::{Call, Outcome, Output, axis, outputs};
use super::tensor::{Size, Tensor, broadcast, product};
use crate::Result;
use crate::base::error::{bail, ensure};
use crate::graph::{Element, Share};

pub(super) fn infer(call: &Call, operator: &str) -> Outcome {
    match operator {
        "Constant" => outputs([constant(call)?]),
        "ConstantOfShape" => {
            let value = call.attribute("value").and_then(|value| value.tensor.as_deref());
            let value =
                value.map_or_else(|| Tensor::list(Element::FLOAT32, vec![0.0]), Tensor::read)?;
            outputs([value
                .shaped(call.sizes(0)?)?
                .filled(|_, _| value.values.as_ref()?.first().copied())])
        }
        "RandomNormal" | "RandomUniform" => outputs([Tensor::new(
            call.element("dtype", Element::FLOAT32)?,
            call.required_list("shape", 0)?,
        )?]),
        "Range" => {
            let [start, limit, step] = [call.scalar(0)?, call.scalar(1)?, call.scalar(2)?];
            let count = ((limit - start) / step).ceil().max(0.0) as Size;
            outputs([call
                .input(0)?
                .shaped([count])?
                .filled(|at, _| Some(start + at as f64 * step))])
        }
        "Shape" => {
            let shape = call.shape(0, 0)?;
            let rank = shape.len() as Size;
            let [start, end] = [call.int("start", 0), call.int("end", rank)]
                .map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
            let sizes = shape[start..end.max(start)].iter().map(|&size| size as f64);
            outputs([Tensor::list(Element::INT64, sizes.collect())?])
        }
        "Size" => {
            let count = call.input(0)?.count() as f64;
            outputs([Tensor::new(Element::INT64, [])?.filled(|_, _| Some(count))])
        }
        "Reshape" => outputs([reshape(call)?]),
        "Flatten" => {
            let (shape, at) = (call.shape(0, 0)?, call.int("axis", 1));
            let at = if at == shape.len() as Size { shape.len() } else { axis(at, shape.len())? };
            outputs([call.view([product(&shape[..at]), product(&shape[at..])])?])
        }
        "Squeeze" => {
            let shape = call.shape(0, 0)?;
            let axes = call.list("axes", 1)?.filter(|axes| !axes.is_empty());
            let axes = axes.map(|axes| positions(&axes, shape.len())).transpose()?;
            let stays =
                |at: &usize| axes.as_ref().map_or(shape[*at] != 1, |axes| !axes.contains(at));
            outputs([
                call.view((0..shape.len()).filter(stays).map(|at| shape[at]).collect::<Vec<_>>())?
            ])
        }
        "Unsqueeze" => {
            let (mut shape, axes) = (call.shape(0, 0)?.to_vec(), call.required_list("axes", 1)?);
            let mut axes = positions(&axes, shape.len() + axes.len())?;
            axes.sort_unstable();
            axes.into_iter().for_each(|at| shape.insert(at, 1));
            outputs([call.view(shape)?])
        }
        "Transpose" => outputs([transpose(call)?]),
        "Concat" => outputs([concat(call)?]),
        "Split" => split(call).map(Some),
        "Slice" => outputs([slice(call)?]),
        "Expand" => {
            let input = call.input(0)?;
            let tensor = input.shaped(broadcast([&*input.shape, &call.sizes(1)?])?)?;
            if tensor.count() == input.count() {
                return outputs([call.view(tensor.shape)?]);
            }
            outputs([tensor.filled(|_, at| input.at(at))])
        }
        "Tile" => {
            let (input, repeats) = (call.input(0)?, call.sizes(1)?);
            ensure!(
                repeats.len() == input.rank(),
                "it has {repeats:?} repeats for {:?}",
                input.shape
            );
            let each = |list: &[Size], combine: fn(Size, Size) -> Size| -> Vec<Size> {
                list.iter().zip(&input.shape).map(|(&own, &size)| combine(own, size)).collect()
            };
            let tensor = input.shaped(each(&repeats, |count, size| count * size))?;
            outputs([tensor.filled(|_, at| input.at(&each(at, |digit, size| digit % size)))])
        }
        "Pad" => {
            let (input, pads) = (call.input(0)?, call.required_list("pads", 1)?);
            let (mut shape, axes) =
                (input.shape.clone(), axes_or_all(call.list("axes", 3)?, input.rank())?);
            ensure!(
                pads.len() == 2 * axes.len(),
                "it has the pads {pads:?} for {} axes",
                axes.len()
            );
            for (rank, &at) in axes.iter().enumerate() {
                shape[at] += pads[rank] + pads[rank + axes.len()];
            }
            outputs([input.shaped(shape)?])
        }
        "Gather" => {
            let (input, indices) = (call.input(0)?, call.input(1)?);
            let (along, rank) = (axis(call.int("axis", 0), input.rank())?, indices.rank());
            let shape = [&input.shape[..along], &indices.shape, &input.shape[along + 1..]].concat();
            outputs([input.shaped(shape)?.filled(|_, at| {
                let index = indices.at(&at[along..along + rank])? as Size;
                let index = if index < 0 { index + input.shape[along] } else { index };
                input.at(&[&at[..along], &[index], &at[along + rank..]].concat())
            })])
        }
        "GatherElements" => outputs([call.input(0)?.shaped(call.shape(1, 0)?)?]),
        "GatherND" => {
            let (input, indices) = (call.input(0)?, call.shape(1, 1)?);
            let used = usize::try_from(call.int("batch_dims", 0) + indices[indices.len() - 1]);
            let Some(rest) = used.ok().and_then(|used| input.shape.get(used..)) else {
                bail!("the indices {indices:?} are too long for {:?}", input.shape);
            };
            outputs([input.shaped([&indices[..indices.len() - 1], rest].concat())?])
        }
        "OneHot" => {
            let mut shape = call.shape(0, 0)?.to_vec();
            shape.insert(axis(call.int("axis", -1), shape.len() + 1)?, call.scalar(1)? as Size);
            outputs([call.input(2)?.shaped(shape)?])
        }
        "DepthToSpace" | "SpaceToDepth" => {
            let (&[batch, depth, height, width], block @ 1..0x10000) =
                (call.shape(0, 0)?, call.int("blocksize", 0))
            else {
                bail!("it needs four dimensions and a block size");
            };
            outputs([call.input(0)?.shaped(match operator {
                "DepthToSpace" => [batch, depth / (block * block), height * block, width * block],
                _ => [batch, depth * block * block, height / block, width / block],
            })?])
        }
        _ => Ok(None),
    }
}

/// The positions of axes that all differ.
pub(super) fn positions(axes: &[Size], rank: usize) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &given in axes {
        let at = axis(given, rank)?;
        ensure!(!found.contains(&at), "the axis {given} is named twice");
        found.push(at);
    }
    Ok(found)
}

pub(super) fn axes_or_all(axes: Option<Vec<Size>>, rank: usize) -> Result<Vec<usize>> {
    axes.map_or(Ok((0..rank).collect()), |axes| positions(&axes, rank))
}

fn constant(call: &Call) -> Result<Tensor> {
    let Some(value) = call.node.attributes.first() else { bail!("it has no value") };
    let scalar = |element, value| Ok(Tensor::new(element, [])?.filled(|_, _| Some(value)));
    match (&*value.name, &value.tensor) {
        (_, Some(tensor)) => Tensor::read(tensor),
        ("value_int", _) => scalar(Element::INT64, value.int.unwrap_or(0) as f64),
        ("value_float", _) => scalar(Element::FLOAT32, value.float.into()),
        ("value_ints", _) => {
            Tensor::list(Element::INT64, value.ints.iter().map(|&x| x as f64).collect())
        }
        ("value_floats", _) => {
            Tensor::list(Element::FLOAT32, value.floats.iter().map(|&x| x.into()).collect())
        }
        (other, _) => bail!("a constant given as {other} has no size that is known"),
    }
}

fn reshape(call: &Call) -> Result<Output> {
    let (input, mut shape) = (call.input(0)?, call.required_list("shape", 1)?);
    if call.int("allowzero", 0) == 0 {
        for (size, &old) in shape.iter_mut().zip(&input.shape).filter(|(size, _)| **size == 0) {
            *size = old;
        }
    }
    if let Some(free) = shape.iter().position(|&size| size == -1) {
        shape[free] = 1;
        shape[free] = input.count() / product(&shape).max(1);
    }
    call.view(shape)
}

fn transpose(call: &Call) -> Result<Output> {
    let input = call.input(0)?;
    let order = call.ints("perm").unwrap_or_else(|| (0..input.rank() as Size).rev().collect());
    let order = positions(&order, input.rank())?;
    ensure!(order.len() == input.rank(), "{order:?} is no order of the axes of {:?}", input.shape);
    let shape: Vec<Size> = order.iter().map(|&at| input.shape[at]).collect();
    if order.iter().filter(|&&at| input.shape[at] != 1).is_sorted() {
        return call.view(shape);
    }
    let moved = input.shaped(shape)?.filled(|_, at| {
        let mut source = at.to_vec();
        order.iter().zip(at).for_each(|(&from, &digit)| source[from] = digit);
        input.at(&source)
    });
    Ok(moved.into())
}

/// Where position `start` of an axis begins, if all that follows it along the axis is one run of bytes.
fn run_at(tensor: &Tensor, along: usize, start: Size) -> Option<u64> {
    let is_one_run = product(&tensor.shape[..along]) == 1 && tensor.element.bits() >= 8;
    is_one_run.then(|| tensor.element.bytes((start * product(&tensor.shape[along + 1..])) as u64))
}

fn concat(call: &Call) -> Result<Output> {
    let inputs = call.all()?;
    let (first, mut starts, mut end) = (inputs[0], Vec::new(), 0);
    let along = axis(call.int("axis", 1), first.rank())?;
    for input in &inputs {
        let agrees = |at: usize| at == along || input.shape[at] == first.shape[at];
        let fits = input.rank() == first.rank() && (0..first.rank()).all(agrees);
        ensure!(
            fits && input.element == first.element,
            "{:?} and {:?} cannot be joined",
            first.shape,
            input.shape
        );
        starts.push(end);
        end += input.shape[along];
    }
    let mut shape = first.shape.clone();
    shape[along] = end;
    let tensor = first.shaped(shape)?.filled(|_, at| {
        let part = starts.partition_point(|&start| start <= at[along]) - 1;
        let mut source = at.to_vec();
        source[along] -= starts[part];
        inputs[part].at(&source)
    });
    let part = |(position, &start)| Some((Share::Part, position, run_at(&tensor, along, start)?));
    Ok(Output { may_share: starts.iter().enumerate().filter_map(part).collect(), tensor })
}

fn split(call: &Call) -> Result<Vec<Output>> {
    let input = call.input(0)?;
    let along = axis(call.int("axis", 0), input.rank())?;
    let (whole, count) = (input.shape[along], call.node.outputs.len().max(1) as Size);
    let even = (whole + count - 1) / count;
    let evenly = || (0..count).map(|part| (whole - part * even).clamp(0, even)).collect();
    let lengths =
        call.list("split", 1)?.filter(|lengths| !lengths.is_empty()).unwrap_or_else(evenly);
    let adds_up =
        lengths.iter().sum::<Size>() == whole && lengths.iter().all(|&length| length >= 0);
    ensure!(adds_up, "{lengths:?} does not add up to {whole}");
    let mut cuts = whole_cuts(input);
    cuts[along].count = 0;
    let part = |&length: &Size| {
        cuts[along] = Cut { start: cuts[along].start + cuts[along].count, step: 1, count: length };
        cut(input, &cuts)
    };
    lengths.iter().map(part).collect()
}

/// The positions that are kept along one axis.
#[derive(Clone, Copy)]
struct Cut {
    start: Size,
    step: Size,
    count: Size,
}

fn whole_cuts(input: &Tensor) -> Vec<Cut> {
    input.shape.iter().map(|&count| Cut { start: 0, step: 1, count }).collect()
}

fn cut(input: &Tensor, cuts: &[Cut]) -> Result<Output> {
    let tensor = input.shaped(cuts.iter().map(|cut| cut.count).collect::<Vec<_>>())?;
    let tensor = tensor.filled(|_, at| {
        input.at(&cuts
            .iter()
            .zip(at)
            .map(|(cut, digit)| cut.start + cut.step * digit)
            .collect::<Vec<_>>())
    });
    // One run of bytes: single positions, then one stretch, then whole axes.
    let stretch = cuts.iter().position(|cut| cut.count != 1).unwrap_or(cuts.len());
    let mut rest = cuts.iter().zip(&input.shape).enumerate().skip(stretch);
    let is_run = rest.all(|(at, (cut, &size))| {
        (cut.step == 1 || size == 1) && (at == stretch || cut.count == size)
    });
    let start =
        cuts.iter().zip(&input.shape).fold(0, |start, (cut, size)| start * size + cut.start);
    let view = (is_run && tensor.count() > 0 && input.element.bits() >= 8)
        .then(|| (Share::View, 0, input.element.bytes(start as u64)));
    Ok(Output { tensor, may_share: view.into_iter().collect() })
}

fn slice(call: &Call) -> Result<Output> {
    let (input, starts, ends) =
        (call.input(0)?, call.required_list("starts", 1)?, call.required_list("ends", 2)?);
    let axes = call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as Size).collect());
    let steps = call.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len());
    ensure!(agree && !steps.contains(&0), "its starts, ends, axes and steps do not agree");
    let mut cuts = whole_cuts(input);
    for (rank, at) in positions(&axes, input.rank())?.into_iter().enumerate() {
        let (size, step) = (input.shape[at], steps[rank]);
        let [start, end] = [starts[rank], ends[rank]].map(|at| if at < 0 { at + size } else { at });
        let (start, end) = match step > 0 {
            true => (start.clamp(0, size), end.clamp(0, size)),
            false => (start.max(0).min(size - 1), end.clamp(-1, size - 1)),
        };
        let count = (((end - start) * step.signum() + step.abs() - 1) / step.abs()).max(0);
        cuts[at] = Cut { start, step, count };
    }
    cut(input, &cuts)
}
