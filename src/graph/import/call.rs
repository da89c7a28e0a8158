//! One node, as the rule for its operator sees it.

use std::cell::Cell;

use super::proto;
use super::tensor::{Size, Tensor};
use crate::base::error::{bail, ensure};
use crate::graph::{Element, Share};
use crate::{Error, Result};

pub(super) struct Call<'a> {
    pub node: &'a proto::Node,
    /// `None` for one that is left out.
    pub inputs: Vec<Option<&'a Tensor>>,
    pub opset: i64,
    /// Set when a rule fails only because it needs elements that are not known.
    pub lacks_values: Cell<bool>,
}

pub(super) struct Output {
    pub tensor: Tensor,
    /// Each with the input's position and the offset.
    pub may_share: Vec<(Share, usize, u64)>,
}

/// `None` for an operator that is another rule's.
pub(super) type Outcome = Result<Option<Vec<Output>>>;

impl From<Tensor> for Output {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, may_share: Vec::new() }
    }
}

pub(super) fn outputs<const N: usize>(tensors: [impl Into<Output>; N]) -> Outcome {
    Ok(Some(tensors.into_iter().map(Into::into).collect()))
}

/// The position of an axis that may count from the end.
pub(super) fn axis(given: Size, rank: usize) -> Result<usize> {
    let rank = rank as Size;
    ensure!((-rank..rank).contains(&given), "there is no axis {given} among {rank}");
    Ok(given.rem_euclid(rank) as usize)
}

impl<'a> Call<'a> {
    pub fn optional(&self, position: usize) -> Option<&'a Tensor> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn input(&self, position: usize) -> Result<&'a Tensor> {
        self.optional(position)
            .ok_or_else(|| Error::invalid(format!("input {position} is missing")))
    }

    pub fn all(&self) -> Result<Vec<&'a Tensor>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// An input's shape, which must have at least `rank` dimensions.
    pub fn shape(&self, position: usize, rank: usize) -> Result<&'a [Size]> {
        let shape = &self.input(position)?.shape;
        ensure!(shape.len() >= rank, "input {position} is {shape:?}, and needs {rank} dimensions");
        Ok(shape)
    }

    pub fn values(&self, position: usize) -> Result<&'a [f64]> {
        let Some(values) = &self.input(position)?.values else {
            self.lacks_values.set(true);
            bail!("its shape depends on the contents of {:?}", self.node.inputs[position]);
        };
        Ok(values)
    }

    pub fn sizes(&self, position: usize) -> Result<Vec<Size>> {
        Ok(self.values(position)?.iter().map(|&value| (value as i64).into()).collect())
    }

    pub fn scalar(&self, position: usize) -> Result<f64> {
        let &[value] = self.values(position)? else { bail!("input {position} is not one number") };
        Ok(value)
    }

    pub fn attribute(&self, name: &str) -> Option<&'a proto::Attribute> {
        self.node.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str, default: Size) -> Size {
        self.attribute(name).map_or(default, |attribute| attribute.int.unwrap_or(0).into())
    }

    pub fn ints(&self, name: &str) -> Option<Vec<Size>> {
        Some(self.attribute(name)?.ints.iter().map(|&value| value.into()).collect())
    }

    /// A list of `count` numbers, all `default` if it is absent.
    pub fn each(&self, name: &str, count: usize, default: Size) -> Result<Vec<Size>> {
        let list = self.ints(name).unwrap_or_else(|| vec![default; count]);
        ensure!(list.len() == count, "{name} is {list:?}, and needs {count} numbers");
        ensure!(list.iter().all(|size| size.abs() < 1 << 32), "{name} is out of range");
        Ok(list)
    }

    pub fn text(&self, name: &str) -> &'a [u8] {
        self.attribute(name).map_or(&[], |attribute| &attribute.text)
    }

    /// A list that older opsets give as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, position: usize) -> Result<Option<Vec<Size>>> {
        let from_input = self.optional(position).map(|_| self.sizes(position)).transpose()?;
        Ok(from_input.or_else(|| self.ints(name)))
    }

    pub fn required_list(&self, name: &str, position: usize) -> Result<Vec<Size>> {
        self.list(name, position)?.ok_or_else(|| Error::invalid(format!("{name} is missing")))
    }

    /// The type that an attribute names.
    pub fn element(&self, name: &str, default: Element) -> Result<Element> {
        match self.int(name, 0) {
            0 => Ok(default),
            number => Element::from_onnx(number),
        }
    }

    /// The first input's elements under another shape.
    pub fn view(&self, shape: impl Into<Vec<Size>>) -> Result<Output> {
        let input = self.input(0)?;
        let tensor = Tensor { values: input.values.clone(), ..input.shaped(shape)? };
        ensure!(
            tensor.count() == input.count(),
            "{:?} cannot become {:?}",
            input.shape,
            tensor.shape
        );
        Ok(Output { tensor, may_share: vec![(Share::View, 0, 0)] })
    }

    /// A result that may overwrite any of the first `inputs` that is as large, element by element.
    pub fn in_place(&self, tensor: Tensor, inputs: usize) -> Output {
        let size = |tensor: &Tensor| (tensor.count(), tensor.element.bits());
        let fits = |&position: &usize| {
            let is_read_again = || {
                self.node.inputs.iter().skip(inputs).any(|name| *name == self.node.inputs[position])
            };
            self.optional(position).is_some_and(|input| size(input) == size(&tensor))
                && !is_read_again()
        };
        let may_share = (0..inputs).filter(fits).map(|at| (Share::InPlace, at, 0)).collect();
        Output { tensor, may_share }
    }
}
