//! A serde adapter that lets number and switch fields hold what people type.
//!
//! A key's name gives its unit: in `*_bytes`, `80GB` is a size, and in `*_tokens`, `*_len` and the
//! like, `4k` is 4,096. Other sizes are declared as [`Bytes`]. Fields inside an enum or under
//! `flatten` stay strict, since serde reads those before it knows their types.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, Error, Expected, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde::{Deserialize, Serialize};

use super::quantity;

/// A size under a key whose name does not say so.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bytes<T = u64>(pub(crate) T);

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Bytes,
    Tokens,
    /// The key ends in `_gb`, which the value may repeat.
    Gigabytes,
}

impl Unit {
    fn of(key: &str) -> Self {
        const TOKENS: [&str; 8] =
            ["tokens", "len", "length", "window", "prompts", "samples", "sequences", "batch"];
        match key.rsplit('_').next() {
            Some("bytes" | "capacity") => Self::Bytes,
            Some("gb") => Self::Gigabytes,
            _ if key.split('_').any(|word| TOKENS.contains(&word)) => Self::Tokens,
            _ => Self::Count,
        }
    }

    fn whole(self, text: &str) -> crate::Result<u64> {
        match self {
            Self::Bytes => quantity::bytes(text),
            Self::Tokens => quantity::tokens(text),
            Self::Count | Self::Gigabytes => quantity::count(self.figure(text)),
        }
    }

    fn float(self, text: &str) -> crate::Result<f64> {
        match self {
            Self::Bytes | Self::Tokens if text.trim().parse::<f64>().is_err() => {
                self.whole(text).map(|whole| whole as f64)
            }
            _ => quantity::number(self.figure(text)),
        }
    }

    fn figure(self, text: &str) -> &str {
        let bare = ["GB", "gb", "G"].iter().find_map(|unit| text.trim().strip_suffix(unit));
        bare.filter(|_| matches!(self, Self::Gigabytes)).unwrap_or(text)
    }
}

/// Wraps a deserializer, and each visitor, seed and collection under it.
pub(super) struct Lenient<T>(T, Unit);

impl<D> Lenient<D> {
    pub(super) fn new(reader: D) -> Self {
        Self(reader, Unit::Count)
    }
}

macro_rules! scalars {
    ($wanted:ident: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.0.deserialize_any(Scalar { visitor, wanted: Wanted::$wanted, unit: self.1 })
        }
    )+};
}

macro_rules! forward {
    ($wrap:expr; $($method:ident($($name:ident: $type:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* v: V) -> Result<V::Value, D::Error> {
            self.0.$method($($name,)* $wrap(v, self.1))
        }
    )+};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Lenient<D> {
    type Error = D::Error;

    scalars!(Whole: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    scalars!(Whole: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    scalars!(Float: deserialize_f32 deserialize_f64);
    scalars!(Switch: deserialize_bool);
    forward!(Lenient;
        deserialize_option() deserialize_seq() deserialize_map() deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: Names));
    forward!(|visitor, _| visitor;
        deserialize_any() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_unit() deserialize_identifier()
        deserialize_ignored_any() deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: Names));

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let unit = if name == "Bytes" { Unit::Bytes } else { self.1 };
        self.0.deserialize_newtype_struct(name, Lenient(visitor, unit))
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Lenient<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, reader: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Lenient(reader, self.1))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, reader: D) -> Result<V::Value, D::Error> {
        self.0.visit_newtype_struct(Lenient(reader, self.1))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Lenient(items, self.1))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Lenient(entries, self.1))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Lenient<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Lenient(reader, self.1))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Lenient<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(Lenient(seed, self.1))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Lenient<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(key) = self.0.next_key::<String>()? else { return Ok(None) };
        self.1 = Unit::of(&key);
        seed.deserialize(Lenient::new(StrDeserializer::new(&key))).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(Lenient(seed, self.1))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Whole,
    Float,
    Switch,
}

/// Converts whichever scalar it meets to the kind that `visitor` wants.
struct Scalar<V> {
    visitor: V,
    wanted: Wanted,
    unit: Unit,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Scalar<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<V::Value, E> {
        self.visitor.visit_bool(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<V::Value, E> {
        self.visitor.visit_i64(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<V::Value, E> {
        match value {
            0 | 1 if self.wanted == Wanted::Switch => self.visitor.visit_bool(value == 1),
            _ => self.visitor.visit_u64(value),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<V::Value, E> {
        /// Past this a float may have lost digits of the number that was written.
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        if self.wanted == Wanted::Float || value.fract() != 0.0 {
            self.visitor.visit_f64(value)
        } else if value.abs() > EXACT {
            Err(E::invalid_value(Unexpected::Float(value), &self as &dyn Expected))
        } else if value < 0.0 {
            self.visit_i64(value as i64)
        } else {
            self.visit_u64(value as u64)
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<V::Value, E> {
        let Self { visitor, unit, .. } = self;
        match self.wanted {
            Wanted::Whole if text.starts_with('-') => {
                visitor.visit_i64(quantity::signed(text).map_err(E::custom)?)
            }
            Wanted::Whole => visitor.visit_u64(unit.whole(text).map_err(E::custom)?),
            Wanted::Float => visitor.visit_f64(unit.float(text).map_err(E::custom)?),
            Wanted::Switch => visitor.visit_bool(quantity::switch(text).map_err(E::custom)?),
        }
    }
}
