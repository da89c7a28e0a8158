//! What is known of a tensor while a model is read: its type, its shape, and perhaps its elements.

use super::proto;
use crate::Result;
use crate::base::error::{check_limit, ensure};
use crate::graph::Element;

/// Wide enough that a product of two numbers from a file cannot overflow.
pub(super) type Size = i128;

const MAX_RANK: usize = 32;
const MAX_ELEMENTS: Size = 1 << 52;
/// Shapes are computed from short lists; the elements of a larger constant are not followed.
const MAX_FOLDED: Size = 256;

#[derive(Debug, Clone)]
pub(super) struct Tensor {
    pub element: Element,
    pub shape: Vec<Size>,
    pub values: Option<Vec<f64>>,
}

pub(super) fn product(sizes: &[Size]) -> Size {
    sizes.iter().fold(1, |count: Size, &size| count.saturating_mul(size))
}

impl Tensor {
    pub fn new(element: Element, shape: impl Into<Vec<Size>>) -> Result<Self> {
        let shape = shape.into();
        check_limit("dimensions", shape.len(), MAX_RANK)?;
        ensure!(shape.iter().all(|&size| size >= 0), "the shape {shape:?} is negative");
        let filled: Vec<Size> = shape.iter().map(|&size| size.max(1)).collect();
        check_limit("elements", product(&filled), MAX_ELEMENTS)?;
        Ok(Self { element, shape, values: None })
    }

    pub fn list(element: Element, values: Vec<f64>) -> Result<Self> {
        Ok(Self::new(element, [values.len() as Size])?.filled(|at, _| Some(values[at])))
    }

    pub fn read(stored: &proto::Tensor) -> Result<Self> {
        let shape: Vec<Size> = stored.shape.iter().map(|&size| size.into()).collect();
        let tensor = Self::new(Element::from_onnx(stored.element.into())?, shape)?;
        let values = (tensor.count() <= MAX_FOLDED).then(|| elements(stored, tensor.element));
        let values = values.flatten().filter(|values| values.len() as Size == tensor.count());
        Ok(Self { values, ..tensor })
    }

    pub fn count(&self) -> Size {
        product(&self.shape)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Another of this type.
    pub fn shaped(&self, shape: impl Into<Vec<Size>>) -> Result<Self> {
        Self::new(self.element, shape)
    }

    /// Works out each element from its position and its index, if there are few and all are known.
    pub fn filled(self, value: impl Fn(usize, &[Size]) -> Option<f64>) -> Self {
        let one = |position: usize| {
            let (mut index, mut rest) = (self.shape.clone(), position as Size);
            for digit in index.iter_mut().rev() {
                (*digit, rest) = (rest % *digit, rest / *digit);
            }
            self.rounded(value(position, &index)?)
        };
        let values =
            (self.count() <= MAX_FOLDED).then(|| (0..self.count() as usize).map(one).collect());
        Self { values: values.flatten(), ..self }
    }

    /// The element at an index, which may be that of a shape to which this one is broadcast.
    pub fn at(&self, index: &[Size]) -> Option<f64> {
        let digits = self.shape.iter().zip(&index[index.len().checked_sub(self.rank())?..]);
        let mut position = 0;
        for (&size, &digit) in digits.filter(|(size, _)| **size != 1) {
            position = (0..size).contains(&digit).then(|| position * size + digit)?;
        }
        self.values.as_ref()?.get(position as usize).copied()
    }

    /// A value as this type holds it; `None` where that is not followed.
    fn rounded(&self, value: f64) -> Option<f64> {
        match self.element {
            Element::BOOL => Some(f64::from(value != 0.0)),
            Element::FLOAT32 => Some(f64::from(value as f32)),
            Element::FLOAT64 => Some(value),
            Element::INT64 => value.is_finite().then_some(value.trunc()),
            Element::INT32 => (value.abs() <= 2f64.powi(31)).then_some(value.trunc()),
            _ => None,
        }
    }
}

fn elements(stored: &proto::Tensor, element: Element) -> Option<Vec<f64>> {
    fn each<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f64) -> Option<Vec<f64>> {
        Some(bytes.as_chunks().0.iter().map(|&word| read(word)).collect())
    }
    let raw_or = |typed| if stored.raw.is_empty() { typed } else { &stored.raw };
    match element {
        Element::FLOAT32 => each(raw_or(&stored.floats), |word| f32::from_le_bytes(word).into()),
        Element::FLOAT64 => each(raw_or(&stored.doubles), f64::from_le_bytes),
        Element::INT64 if stored.raw.is_empty() => {
            Some(stored.int64s.iter().map(|&value| value as f64).collect())
        }
        Element::INT32 | Element::BOOL if stored.raw.is_empty() => {
            let mut rest = &stored.int32s[..];
            let next =
                || (!rest.is_empty()).then(|| prost::encoding::decode_varint(&mut rest).ok());
            std::iter::from_fn(next).map(|value| Some(f64::from(value? as i32))).collect()
        }
        Element::INT64 => each(&stored.raw, |word| i64::from_le_bytes(word) as f64),
        Element::INT32 => each(&stored.raw, |word| i32::from_le_bytes(word).into()),
        Element::BOOL => each(&stored.raw, |[byte]| byte.into()),
        _ => None,
    }
}

/// The shape to which all of these stretch.
pub(super) fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [Size]>) -> Result<Vec<Size>> {
    let mut joint: Vec<Size> = Vec::new();
    for shape in shapes {
        joint.splice(..0, vec![1; shape.len().saturating_sub(joint.len())]);
        let start = joint.len() - shape.len();
        let fits = joint[start..].iter().zip(shape).all(|(&a, &b)| a == b || a == 1 || b == 1);
        ensure!(fits, "the shapes {joint:?} and {shape:?} do not broadcast");
        for (size, &other) in joint[start..].iter_mut().zip(shape).filter(|(size, _)| **size == 1) {
            *size = other;
        }
    }
    Ok(joint)
}
