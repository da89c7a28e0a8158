//! Operators whose result has the shape of their arguments.

use super::call::{Call, Outcome, axis, outputs};
use super::tensor::{Tensor, broadcast};
use crate::graph::Element;

pub(super) fn infer(call: &Call, operator: &str) -> Outcome {
    let like_first = |element| Tensor::new(element, call.shape(0, 0)?);
    let own = || like_first(call.input(0)?.element);
    match operator {
        "Abs"
        | "Acos"
        | "Acosh"
        | "Asin"
        | "Asinh"
        | "Atan"
        | "Atanh"
        | "BitwiseNot"
        | "Ceil"
        | "Celu"
        | "Cos"
        | "Cosh"
        | "Elu"
        | "Erf"
        | "Exp"
        | "Floor"
        | "Gelu"
        | "HardSigmoid"
        | "HardSwish"
        | "LeakyRelu"
        | "Log"
        | "Log1p"
        | "Expm1"
        | "Mish"
        | "Neg"
        | "Not"
        | "Reciprocal"
        | "Relu"
        | "Round"
        | "Selu"
        | "Shrink"
        | "Sigmoid"
        | "Sign"
        | "Sin"
        | "Sinh"
        | "Softplus"
        | "Softsign"
        | "Sqrt"
        | "Swish"
        | "Tan"
        | "Tanh"
        | "ThresholdedRelu"
        | "PRelu"
        | "com.microsoft.Gelu"
        | "com.microsoft.FastGelu"
        | "com.microsoft.QuickGelu"
        | "com.microsoft.BiasGelu" => {
            let input = call.input(0)?;
            outputs([call.in_place(own()?.filled(|_, at| unary(operator, input.at(at)?)), 1)])
        }
        "Clip" => {
            let limit = |position, name, none| match call.optional(position) {
                Some(limit) => limit.values.as_ref()?.first().copied(),
                None => Some(call.attribute(name).map_or(none, |limit| limit.float.into())),
            };
            let (input, low, high) =
                (call.input(0)?, limit(1, "min", f64::MIN), limit(2, "max", f64::MAX));
            outputs([
                call.in_place(own()?.filled(|_, at| Some(input.at(at)?.max(low?).min(high?))), 1)
            ])
        }
        // These read a whole row before they write any of it, or write only where they read.
        "Softmax"
        | "LogSoftmax"
        | "InstanceNormalization"
        | "GroupNormalization"
        | "LpNormalization"
        | "ScatterElements"
        | "ScatterND"
        | "Scatter"
        | "TensorScatter" => outputs([call.in_place(own()?, 1)]),
        "RMSNormalization" => outputs([call.in_place(like_first(call.input(1)?.element)?, 1)]),
        "BatchNormalization" => {
            let statistics =
                || Ok::<_, crate::Error>(call.input(3)?.shaped(call.shape(3, 0)?)?.into());
            outputs([
                call.in_place(own()?, 1),
                statistics()?,
                statistics()?,
                statistics()?,
                statistics()?,
            ])
        }
        "LayerNormalization" | "SimplifiedLayerNormalization" => {
            let mut shape = call.shape(0, 1)?.to_vec();
            let first = axis(call.int("axis", -1), shape.len())?;
            shape[first..].fill(1);
            let statistics = Tensor::new(call.element("stash_type", Element::FLOAT32)?, shape)?;
            outputs([call.in_place(own()?, 1), statistics.clone().into(), statistics.into()])
        }
        "LRN"
        | "Hardmax"
        | "CumSum"
        | "LogCumSumExp"
        | "CumProd"
        | "Trilu"
        | "MeanVarianceNormalization"
        | "ReverseSequence"
        | "RotaryEmbedding"
        | "com.microsoft.RotaryEmbedding" => outputs([own()?]),
        "EyeLike" | "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" => {
            outputs([like_first(call.element("dtype", call.input(0)?.element)?)?])
        }
        "IsNaN" | "IsInf" => outputs([like_first(Element::BOOL)?]),
        "Identity" => outputs([call.view(call.shape(0, 0)?)?]),
        "Dropout" => {
            let is_off = call.optional(2).is_none_or(|mode| mode.values.as_deref() == Some(&[0.0]));
            let mask = if call.opset < 10 { own()? } else { like_first(Element::BOOL)? };
            let kept =
                if is_off { call.view(call.shape(0, 0)?)? } else { call.in_place(own()?, 1) };
            outputs([kept, mask.into()])
        }
        "Cast" | "CastLike" => {
            let input = call.input(0)?;
            let element = match operator {
                "Cast" => Element::from_onnx(call.int("to", 0))?,
                _ => call.input(1)?.element,
            };
            if element == input.element {
                return outputs([call.view(&*input.shape)?]);
            }
            outputs([call.in_place(like_first(element)?.filled(|_, at| input.at(at)), 1)])
        }
        "QuantizeLinear" => {
            let element = call.optional(2).map_or(Element::UINT8, |zero| zero.element);
            outputs([like_first(call.element("output_dtype", element)?)?])
        }
        "DequantizeLinear" => {
            outputs([like_first(call.element("output_dtype", call.input(1)?.element)?)?])
        }
        "DynamicQuantizeLinear" => outputs([
            like_first(Element::UINT8)?,
            Tensor::new(Element::FLOAT32, [])?,
            Tensor::new(Element::UINT8, [])?,
        ]),
        "Add" | "Sub" | "Mul" | "Div" | "Mod" | "Pow" | "Max" | "Min" | "Sum" | "Mean" | "And"
        | "Or" | "Xor" | "BitShift" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" => {
            joint(call, operator, call.input(0)?.element)
        }
        "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" => {
            joint(call, operator, Element::BOOL)
        }
        "Where" => {
            let [condition, a, b] = [call.input(0)?, call.input(1)?, call.input(2)?];
            let tensor = a.shaped(broadcast([condition, a, b].map(|input| &*input.shape))?)?;
            let chosen = tensor.filled(|_, at| if condition.at(at)? != 0.0 { a } else { b }.at(at));
            outputs([call.in_place(chosen, 3)])
        }
        _ => Ok(None),
    }
}

fn joint(call: &Call, operator: &str, element: Element) -> Outcome {
    let inputs = call.all()?;
    // Before opset 7 only the second argument stretches, from an axis of its own.
    if call.int("broadcast", 0) != 0 {
        return outputs([call.in_place(Tensor::new(element, &*inputs[0].shape)?, 1)]);
    }
    let tensor = Tensor::new(element, broadcast(inputs.iter().map(|input| &*input.shape))?)?;
    let is_floored = operator == "Mod" && call.int("fmod", 0) == 0 && element.is_integer();
    let step = |a: f64, b: f64| match is_floored {
        true => Some(a - b * (a / b).floor()),
        false => binary(operator, a, b),
    };
    let fold =
        |_, at: &[_]| inputs[1..].iter().try_fold(inputs[0].at(at)?, |a, b| step(a, b.at(at)?));
    // A third argument is read only after the first two have been written.
    outputs([call.in_place(tensor.filled(fold), 2)])
}

fn unary(operator: &str, x: f64) -> Option<f64> {
    Some(match operator {
        "Abs" => x.abs(),
        "Ceil" => x.ceil(),
        "Floor" => x.floor(),
        "Neg" => -x,
        "Not" => f64::from(x == 0.0),
        "Reciprocal" => x.recip(),
        "Relu" => x.max(0.0),
        "Round" => x.round_ties_even(),
        "Sqrt" => x.sqrt(),
        _ => return None,
    })
}

fn binary(operator: &str, a: f64, b: f64) -> Option<f64> {
    Some(match operator {
        "Add" | "Sum" => a + b,
        "Sub" => a - b,
        "Mul" | "And" => a * b,
        "Div" => a / b,
        "Mod" => a % b,
        "Pow" => a.powf(b),
        "Max" | "Or" => a.max(b),
        "Min" => a.min(b),
        "Xor" => f64::from(a != b),
        "Equal" => f64::from(a == b),
        "Less" => f64::from(a < b),
        "LessOrEqual" => f64::from(a <= b),
        "Greater" => f64::from(a > b),
        "GreaterOrEqual" => f64::from(a >= b),
        _ => return None,
    })
}
