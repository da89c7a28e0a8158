//! Workloads, architectures and mappings, built call by call.

use std::ffi::c_char;

use crate::base::error::bail;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{
    Growable, free, guard, put_handle, read_growable, required, slice, text, write_growable,
};
use crate::mapping::{Architecture, Axis, Compute, Level, Mapping, Workload};

/// One layer: an einsum's dimensions and tensors. Free it with plansmith_mapping_workload_free.
pub struct plansmith_mapping_workload(pub(super) Workload);

/// Compute units and the storage above them. Free it with plansmith_mapping_architecture_free.
pub struct plansmith_mapping_architecture(pub(super) Architecture);

/// A mapping: each level's loops, and the tensors that bypass it. Free it with
/// plansmith_mapping_nest_free.
pub struct plansmith_mapping_nest(pub(super) Mapping);

/// A loop's iterations run one after another.
pub const PLANSMITH_MAPPING_AXIS_TIME: i32 = 0;
/// A loop's iterations run across a level's children along X.
pub const PLANSMITH_MAPPING_AXIS_X: i32 = 1;
/// A loop's iterations run across a level's children along Y.
pub const PLANSMITH_MAPPING_AXIS_Y: i32 = 2;

/// The multiply-accumulate units. Set it up with plansmith_mapping_compute_init.
#[repr(C)]
pub struct plansmith_mapping_compute {
    /// The size of this struct.
    pub size: usize,
    /// Units along X over the whole chip; 1 by default.
    pub mesh_x: u64,
    /// Units along Y over the whole chip; 1 by default.
    pub mesh_y: u64,
    /// 16 by default.
    pub word_bits: u64,
    /// The energy of one compute; NaN, the default, for the built-in figure.
    pub energy_pj: f64,
    /// The area of one unit.
    pub area_um2: f64,
}

/// A storage level, with figures for one instance. Set it up with plansmith_mapping_level_init.
#[repr(C)]
pub struct plansmith_mapping_level {
    /// The size of this struct.
    pub size: usize,
    /// The capacity in words; UINT64_MAX, the default, is unbounded.
    pub entries: u64,
    /// Instances along X over the whole chip; 1 by default.
    pub mesh_x: u64,
    /// Instances along Y over the whole chip; 1 by default.
    pub mesh_y: u64,
    /// 16 by default.
    pub word_bits: u64,
    /// Words moved by one access; 1 by default.
    pub block_size: u64,
    /// Instances that share one physical memory; 1 by default.
    pub cluster_size: u64,
    /// Not 0 if the built-in energy is DRAM's rather than SRAM's.
    pub is_dram: u64,
    /// Words a cycle; infinity, the default, is unbounded.
    pub read_bandwidth: f64,
    /// Words a cycle; infinity, the default, is unbounded.
    pub write_bandwidth: f64,
    /// Words read or written in a cycle; infinity, the default, is unbounded.
    pub shared_bandwidth: f64,
    /// Tiles held at once; 1 by default.
    pub multiple_buffering: f64,
    /// The energy to read a block; NaN, the default, for the built-in figure.
    pub read_energy_pj: f64,
    /// The energy to write a block; NaN, the default, for the built-in figure.
    pub write_energy_pj: f64,
    /// The energy to update a block; NaN, the default, for that of a write.
    pub update_energy_pj: f64,
    /// The leakage in one cycle.
    pub leak_energy_pj: f64,
    /// The area of one instance.
    pub area_um2: f64,
    /// Bits of sparse metadata moved by one access; with 0, the default, metadata costs nothing.
    pub metadata_width: u64,
    /// Rows of that width. They bound the metadata only if `entries` bounds the data.
    pub metadata_depth: u64,
    /// Bits in a coordinate or a pointer, where a format states none.
    pub metadata_word_bits: u64,
    /// Not 0 if it can compress the outputs that it sends to a compressed level.
    pub compresses: u64,
    /// Not 0 if it can decompress what it takes from a compressed level.
    pub decompresses: u64,
    /// The energy to read a row of metadata; NaN, the default, for none.
    pub metadata_read_energy_pj: f64,
    /// The energy to write a row of metadata; NaN, the default, for none.
    pub metadata_write_energy_pj: f64,
}

impl Default for plansmith_mapping_compute {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            mesh_x: 1,
            mesh_y: 1,
            word_bits: 16,
            energy_pj: f64::NAN,
            area_um2: 0.0,
        }
    }
}

impl Default for plansmith_mapping_level {
    fn default() -> Self {
        Self {
            size: size_of::<Self>(),
            entries: u64::MAX,
            mesh_x: 1,
            mesh_y: 1,
            word_bits: 16,
            block_size: 1,
            cluster_size: 1,
            is_dram: 0,
            read_bandwidth: f64::INFINITY,
            write_bandwidth: f64::INFINITY,
            shared_bandwidth: f64::INFINITY,
            multiple_buffering: 1.0,
            read_energy_pj: f64::NAN,
            write_energy_pj: f64::NAN,
            update_energy_pj: f64::NAN,
            leak_energy_pj: 0.0,
            area_um2: 0.0,
            metadata_width: 0,
            metadata_depth: 0,
            metadata_word_bits: 0,
            compresses: 0,
            decompresses: 0,
            metadata_read_energy_pj: f64::NAN,
            metadata_write_energy_pj: f64::NAN,
        }
    }
}

// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_mapping_compute {}
// SAFETY: it starts with its size and holds numbers.
unsafe impl Growable for plansmith_mapping_level {}

fn actions(energies: &[(&str, f64)]) -> std::collections::BTreeMap<String, f64> {
    energies
        .iter()
        .filter(|(_, energy)| !energy.is_nan())
        .map(|&(action, energy)| (action.into(), energy))
        .collect()
}

/// Makes a workload with no dimensions and no tensors.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_workload_new(
    workload: Option<&mut *mut plansmith_mapping_workload>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(workload, error, || Ok(plansmith_mapping_workload(Workload::new())))
}

/// Adds a dimension of `size` points.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_workload_add_dimension(
    workload: Option<&mut plansmith_mapping_workload>,
    name: *const c_char,
    size: u64,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the name is a C string.
        required(workload, "workload")?.0.add_dimension(unsafe { text(name, "name") }?, size)
    })
}

/// Adds a tensor with no ranks yet. An output is read, modified and written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_workload_add_tensor(
    workload: Option<&mut plansmith_mapping_workload>,
    name: *const c_char,
    is_output: bool,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the name is a C string.
        required(workload, "workload")?.0.add_tensor(unsafe { text(name, "name") }?, is_output)
    })
}

/// Adds a rank to a tensor, indexed by the sum of `count` dimensions, each times its coefficient.
/// NULL coefficients are all 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_workload_add_rank(
    workload: Option<&mut plansmith_mapping_workload>,
    tensor: *const c_char,
    dimensions: *const *const c_char,
    coefficients: *const i64,
    count: usize,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the names are C strings, and the arrays hold `count` items.
    guard(error, || unsafe {
        let coefficients =
            slice(coefficients, if coefficients.is_null() { 0 } else { count }, "coefficients")?;
        let mut terms = Vec::new();
        for (index, &name) in slice(dimensions, count, "dimensions")?.iter().enumerate() {
            terms.push((text(name, "a dimension")?, coefficients.get(index).copied().unwrap_or(1)));
        }
        required(workload, "workload")?.0.add_rank(text(tensor, "tensor")?, &terms)
    })
}

/// Frees a workload; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_workload_free(
    workload: Option<Box<plansmith_mapping_workload>>,
) {
    free(workload)
}

/// Sets the defaults. Pass sizeof *compute as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_compute_init(
    compute: *mut plansmith_mapping_compute,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(compute, size, Default::default()) })
}

/// Sets the defaults. Pass sizeof *level as the size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_level_init(
    level: *mut plansmith_mapping_level,
    size: usize,
) -> plansmith_code {
    // SAFETY: the caller owns `size` bytes.
    guard(None, || unsafe { write_growable(level, size, Default::default()) })
}

/// Makes an architecture of compute units called `name`, with no storage yet. NULL `compute` gives
/// the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_architecture_new(
    name: *const c_char,
    compute: *const plansmith_mapping_compute,
    architecture: Option<&mut *mut plansmith_mapping_architecture>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(architecture, error, || {
        // SAFETY: the name is a C string, and the struct was set up by its `_init`.
        let (mut compute, given) =
            unsafe { (Compute::new(text(name, "name")?), read_growable(compute, "compute")?) };
        (compute.mesh_x, compute.mesh_y, compute.word_bits) =
            (given.mesh_x, given.mesh_y, given.word_bits);
        (compute.energy_pj, compute.area_um2) =
            (actions(&[("compute", given.energy_pj)]), given.area_um2);
        Architecture::new(compute).map(plansmith_mapping_architecture)
    })
}

/// Adds a level above those added so far. Its mesh must divide the mesh below it. NULL `level`
/// gives the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_architecture_add_level(
    architecture: Option<&mut plansmith_mapping_architecture>,
    name: *const c_char,
    level: *const plansmith_mapping_level,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the name is a C string, and the struct was set up by its `_init`.
        let (mut level, given) =
            unsafe { (Level::new(text(name, "name")?), read_growable(level, "level")?) };
        level.entries = Some(given.entries).filter(|&entries| entries != u64::MAX);
        (level.mesh_x, level.mesh_y, level.word_bits) =
            (given.mesh_x, given.mesh_y, given.word_bits);
        (level.block_size, level.cluster_size, level.is_dram) =
            (given.block_size, given.cluster_size, given.is_dram != 0);
        (level.metadata_width, level.metadata_depth, level.metadata_word_bits) =
            (given.metadata_width, given.metadata_depth, given.metadata_word_bits);
        (level.compresses, level.decompresses) = (given.compresses != 0, given.decompresses != 0);
        [level.read_bandwidth, level.write_bandwidth, level.shared_bandwidth] =
            [given.read_bandwidth, given.write_bandwidth, given.shared_bandwidth]
                .map(|limit| (limit != f64::INFINITY).then_some(limit));
        (level.multiple_buffering, level.area_um2) = (given.multiple_buffering, given.area_um2);
        level.energy_pj = actions(&[
            ("read", given.read_energy_pj),
            ("write", given.write_energy_pj),
            ("update", given.update_energy_pj),
            ("leak", given.leak_energy_pj),
            ("metadata_read", given.metadata_read_energy_pj),
            ("metadata_write", given.metadata_write_energy_pj),
        ]);
        required(architecture, "architecture")?.0.add_level(level)
    })
}

/// Frees an architecture; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_architecture_free(
    architecture: Option<Box<plansmith_mapping_architecture>>,
) {
    free(architecture)
}

/// Makes a mapping with no loops, in which every level keeps every tensor.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_nest_new(
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || Ok(plansmith_mapping_nest(Mapping::new())))
}

/// Adds a loop outside the level's earlier loops on the same PLANSMITH_MAPPING_AXIS_. Factors may
/// multiply to more than their dimension, if only the last iteration of its outermost loop is left
/// partly empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_nest_add_loop(
    nest: Option<&mut plansmith_mapping_nest>,
    level: *const c_char,
    dimension: *const c_char,
    factor: u64,
    axis: i32,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        let axis = match axis {
            PLANSMITH_MAPPING_AXIS_TIME => Axis::Time,
            PLANSMITH_MAPPING_AXIS_X => Axis::X,
            PLANSMITH_MAPPING_AXIS_Y => Axis::Y,
            _ => bail!("{axis} is not a PLANSMITH_MAPPING_AXIS_"),
        };
        // SAFETY: the names are C strings.
        unsafe {
            required(nest, "nest")?.0.add_loop(
                text(level, "level")?,
                text(dimension, "dimension")?,
                factor,
                axis,
            )
        }
    })
}

/// Sends a tensor past a level without storing it there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_nest_bypass(
    nest: Option<&mut plansmith_mapping_nest>,
    level: *const c_char,
    tensor: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    // SAFETY: the names are C strings.
    guard(error, || unsafe {
        required(nest, "nest")?.0.bypass(text(level, "level")?, text(tensor, "tensor")?)
    })
}

/// Frees a mapping; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_nest_free(nest: Option<Box<plansmith_mapping_nest>>) {
    free(nest)
}
