//! Sets of GPUs.

use std::fmt;
use std::ops::Range;

use serde::de::{self, value::MapAccessDeserializer, value::SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::{SmallVec, smallvec};

/// A set of GPUs, numbered from 0 across the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Mesh {
    /// Ascending, with a gap between neighbours, so that equal sets compare equal.
    runs: SmallVec<[Range<u64>; 1]>,
}

impl Mesh {
    /// `gpus` consecutive GPUs.
    pub fn range(first_gpu: u32, gpus: u32) -> Self {
        Self { runs: smallvec![first_gpu.into()..u64::from(first_gpu) + u64::from(gpus)] }
    }

    /// Any GPUs, in any order; one named twice counts once.
    pub fn of(gpu_ids: &[u32]) -> Self {
        let mut ids = gpu_ids.to_vec();
        ids.sort_unstable();
        let runs = ids.chunk_by(|a, b| b - a <= 1);
        Self { runs: runs.map(|run| run[0].into()..u64::from(run[run.len() - 1]) + 1).collect() }
    }

    /// How many GPUs it has.
    pub fn gpus(&self) -> u32 {
        self.runs.iter().map(|run| run.end - run.start).sum::<u64>() as u32
    }

    /// Its GPUs, ascending.
    pub fn gpu_ids(&self) -> impl Iterator<Item = u32> + '_ {
        self.runs.iter().cloned().flatten().map(|gpu| gpu as u32)
    }

    /// Its first GPU, if its GPUs are consecutive.
    pub fn first_gpu(&self) -> Option<u32> {
        (self.runs.len() == 1).then(|| self.runs[0].start as u32)
    }

    pub(crate) fn runs(&self) -> &[Range<u64>] {
        &self.runs
    }

    /// The smallest range that holds it.
    pub(crate) fn span(&self) -> Range<u64> {
        self.runs.first().map_or(0, |run| run.start)..self.runs.last().map_or(0, |run| run.end)
    }

    pub(crate) fn contains(&self, gpu: u64) -> bool {
        let index = self.runs.partition_point(|run| run.end <= gpu);
        self.runs.get(index).is_some_and(|run| run.start <= gpu)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (&self.runs[..], &other.runs[..]);
        while let ([a, ..], [b, ..]) = (ours, theirs) {
            if a.end <= b.start {
                ours = &ours[1..];
            } else if b.end <= a.start {
                theirs = &theirs[1..];
            } else {
                return true;
            }
        }
        false
    }
}

/// The GPUs at which some mesh's run starts or ends, ascending. Between two, all GPUs are alike.
pub(crate) fn borders<'a>(meshes: impl Iterator<Item = &'a Mesh>) -> Vec<u64> {
    let mut borders: Vec<u64> =
        meshes.flat_map(Mesh::runs).flat_map(|run| [run.start, run.end]).collect();
    borders.sort_unstable();
    borders.dedup();
    borders
}

/// As `0-7,16`.
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.runs.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { "," } else { "" }, run.start)?;
            if run.end > run.start + 1 {
                write!(f, "-{}", run.end - 1)?;
            }
        }
        Ok(())
    }
}

/// A mesh as an object, alone or inside a plan's entry.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MeshKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_gpu: Option<u32>,
    pub(crate) gpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gpu_ids: Option<Vec<u32>>,
}

impl From<&Mesh> for MeshKeys {
    fn from(mesh: &Mesh) -> Self {
        let first_gpu = mesh.first_gpu();
        let gpu_ids = first_gpu.is_none().then(|| mesh.gpu_ids().collect());
        Self { first_gpu, gpus: Some(mesh.gpus()), gpu_ids }
    }
}

impl TryFrom<MeshKeys> for Mesh {
    type Error = String;

    fn try_from(keys: MeshKeys) -> Result<Self, String> {
        match (keys.first_gpu, keys.gpus, keys.gpu_ids) {
            (Some(first_gpu), Some(gpus), None) => Ok(Self::range(first_gpu, gpus)),
            (None, gpus, Some(ids)) => {
                let mesh = Self::of(&ids);
                if mesh.gpus() as usize != ids.len() {
                    Err("gpu_ids names a GPU twice".into())
                } else if let Some(gpus) = gpus.filter(|&gpus| gpus != mesh.gpus()) {
                    Err(format!("gpus is {gpus}, but gpu_ids has {}", ids.len()))
                } else {
                    Ok(mesh)
                }
            }
            _ => Err("give either first_gpu and gpus, or gpu_ids".into()),
        }
    }
}

impl Serialize for Mesh {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.first_gpu() {
            Some(first_gpu) => [first_gpu, self.gpus()].serialize(serializer),
            None => MeshKeys::from(self).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Mesh {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PairOrObject;

        impl<'de> de::Visitor<'de> for PairOrObject {
            type Value = Mesh;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("[first_gpu, gpus] or {\"gpu_ids\": [...]}")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Mesh, A::Error> {
                match Vec::<u32>::deserialize(SeqAccessDeserializer::new(items))?[..] {
                    [first_gpu, gpus] => Ok(Mesh::range(first_gpu, gpus)),
                    ref numbers => Err(de::Error::invalid_length(numbers.len(), &self)),
                }
            }

            fn visit_map<A: de::MapAccess<'de>>(self, keys: A) -> Result<Mesh, A::Error> {
                let keys = MeshKeys::deserialize(MapAccessDeserializer::new(keys))?;
                keys.try_into().map_err(de::Error::custom)
            }
        }

        deserializer.deserialize_any(PairOrObject)
    }
}
