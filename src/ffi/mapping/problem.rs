//! Problems, and their files.

use std::ffi::c_char;

use super::parts::{
    plansmith_mapping_architecture, plansmith_mapping_nest, plansmith_mapping_workload,
};
use crate::Error;
use crate::ffi::common::{plansmith_code, plansmith_error};
use crate::ffi::support::{free, guard, path, put_handle, put_string, required, slice, text};
use crate::mapping::{Density, Inputs, Problem};

/// The files, texts and definitions that describe a problem. Free it with
/// plansmith_mapping_inputs_free.
pub struct plansmith_mapping_inputs(pub(super) Inputs);

/// A workload on an architecture, with its constraints. It never changes, so threads may share it.
/// Free it with plansmith_mapping_problem_free.
pub struct plansmith_mapping_problem(pub(super) Problem);

/// Makes an empty set of inputs.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_inputs_new(
    inputs: Option<&mut *mut plansmith_mapping_inputs>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(inputs, error, || Ok(plansmith_mapping_inputs(Inputs::new())))
}

/// Adds a YAML file, which may be a Jinja template. It is read when the inputs are loaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_inputs_add_file(
    inputs: Option<&mut plansmith_mapping_inputs>,
    file: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the path is a C string.
        required(inputs, "inputs")?.0.file(unsafe { path(file, "file") }?);
        Ok(())
    })
}

/// Adds YAML or JSON text; errors call it `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_inputs_add_text(
    inputs: Option<&mut plansmith_mapping_inputs>,
    name: *const c_char,
    yaml: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: both are C strings.
        unsafe { required(inputs, "inputs")?.0.text(text(name, "name")?, text(yaml, "yaml")?) };
        Ok(())
    })
}

/// Lets the templates among the texts include files, starting from this folder. Without it they
/// read none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_inputs_set_folder(
    inputs: Option<&mut plansmith_mapping_inputs>,
    folder: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: the path is a C string.
        required(inputs, "inputs")?.0.folder(unsafe { path(folder, "folder") }?);
        Ok(())
    })
}

/// Sets a name for templates and expressions, as -D does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_inputs_define(
    inputs: Option<&mut plansmith_mapping_inputs>,
    name: *const c_char,
    value: *const c_char,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || {
        // SAFETY: both are C strings.
        unsafe { required(inputs, "inputs")?.0.define(text(name, "name")?, text(value, "value")?) };
        Ok(())
    })
}

/// Says whether loading runs the `accelergy` on the PATH for the energy and area tables.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_inputs_use_accelergy(
    inputs: Option<&mut plansmith_mapping_inputs>,
    run: bool,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    guard(error, || required(inputs, "inputs").map(|inputs| inputs.0.accelergy(run)).map(drop))
}

/// Reads, merges and checks the inputs.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_inputs_load(
    inputs: Option<&plansmith_mapping_inputs>,
    problem: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        required(inputs, "inputs")?.0.load().map(plansmith_mapping_problem)
    })
}

/// The inputs as one JSON object, once templates and aliases are expanded. Tags are left out.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_inputs_to_json(
    inputs: Option<&plansmith_mapping_inputs>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || required(inputs, "inputs")?.0.to_json())
}

/// Frees inputs; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_inputs_free(inputs: Option<Box<plansmith_mapping_inputs>>) {
    free(inputs)
}

/// Makes a problem with no constraints from copies of an architecture and a workload.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_new(
    architecture: Option<&plansmith_mapping_architecture>,
    workload: Option<&plansmith_mapping_workload>,
    problem: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        Problem::new(
            required(architecture, "architecture")?.0.clone(),
            required(workload, "workload")?.0.clone(),
        )
        .map(plansmith_mapping_problem)
    })
}

/// Reads and merges `count` of Timeloop's files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_load(
    files: *const *const c_char,
    count: usize,
    problem: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the array holds `count` C strings.
        let paths: crate::Result<Vec<_>> = unsafe {
            slice(files, count, "files")?.iter().map(|&file| path(file, "a file")).collect()
        };
        Problem::load(paths?).map(plansmith_mapping_problem)
    })
}

/// Reads a whole problem from one YAML or JSON text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_parse(
    yaml: *const c_char,
    problem: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(problem, error, || {
        // SAFETY: the text is a C string.
        Problem::parse(unsafe { text(yaml, "yaml") }?).map(plansmith_mapping_problem)
    })
}

/// A copy with another density for one tensor. `distribution` is "fixed-structured" or
/// "hypergeometric", with a `value` above 0 and at most 1, or "banded", with the band's width.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_with_density(
    problem: Option<&plansmith_mapping_problem>,
    tensor: *const c_char,
    distribution: *const c_char,
    value: f64,
    changed: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(changed, error, || {
        // SAFETY: both are C strings.
        let (tensor, distribution) =
            unsafe { (text(tensor, "tensor")?, text(distribution, "distribution")?) };
        let density = Density::named(distribution, value)?;
        required(problem, "problem")?.0.with_density(tensor, density).map(plansmith_mapping_problem)
    })
}

/// A copy with other formats, gating and skipping, from YAML or JSON: a list of Timeloop's targets,
/// alone or under `sparse_optimizations`. An empty list makes it dense.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_with_sparse_optimizations(
    problem: Option<&plansmith_mapping_problem>,
    yaml: *const c_char,
    changed: Option<&mut *mut plansmith_mapping_problem>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(changed, error, || {
        // SAFETY: the text is a C string.
        let yaml = unsafe { text(yaml, "yaml") }?;
        let problem = &required(problem, "problem")?.0;
        problem.with_sparse_optimizations(yaml).map(plansmith_mapping_problem)
    })
}

/// The whole problem as one YAML file in Timeloop's flat form.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_to_yaml(
    problem: Option<&plansmith_mapping_problem>,
    yaml: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(yaml, error, || required(problem, "problem")?.0.to_yaml())
}

/// The text of one of Accelergy's or Timeloop's files: "ert" or "art" for the energies and areas in
/// use, and "stats" or "map" for a valid mapping. With a NULL `nest` that is the files' mapping.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_export(
    problem: Option<&plansmith_mapping_problem>,
    kind: *const c_char,
    nest: Option<&plansmith_mapping_nest>,
    contents: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(contents, error, || {
        // SAFETY: the kind is a C string.
        let kind = unsafe { text(kind, "kind") }?.parse()?;
        required(problem, "problem")?.0.export(kind, nest.map(|nest| &nest.0))
    })
}

/// A JSON object with `dimensions`, `tensors` and `levels` in the order of their indices, and
/// `area_um2`, `ideal`, `has_mapping` and `warnings`.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_describe(
    problem: Option<&plansmith_mapping_problem>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || Ok(required(problem, "problem")?.0.describe()))
}

/// A copy of the mapping that the problem's files gave. It fails if they gave none.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_nest(
    problem: Option<&plansmith_mapping_problem>,
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || {
        let mapping = required(problem, "problem")?.0.mapping().cloned();
        mapping
            .map(plansmith_mapping_nest)
            .ok_or_else(|| Error::invalid("the problem has no mapping"))
    })
}

/// Reads a mapping from YAML or JSON: a list of Timeloop's directives, alone or under `mapping`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plansmith_mapping_problem_parse_nest(
    problem: Option<&plansmith_mapping_problem>,
    yaml: *const c_char,
    nest: Option<&mut *mut plansmith_mapping_nest>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_handle(nest, error, || {
        // SAFETY: the text is a C string.
        required(problem, "problem")?
            .0
            .parse_mapping(unsafe { text(yaml, "yaml") }?)
            .map(plansmith_mapping_nest)
    })
}

/// A mapping as a YAML file that timeloop-model accepts.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_nest_to_yaml(
    problem: Option<&plansmith_mapping_problem>,
    nest: Option<&plansmith_mapping_nest>,
    yaml: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(yaml, error, || {
        required(problem, "problem")?.0.mapping_to_yaml(&required(nest, "nest")?.0)
    })
}

/// A mapping as a JSON list of Timeloop's directives.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_nest_to_json(
    problem: Option<&plansmith_mapping_problem>,
    nest: Option<&plansmith_mapping_nest>,
    json: Option<&mut *mut c_char>,
    error: Option<&mut *mut plansmith_error>,
) -> plansmith_code {
    put_string(json, error, || {
        required(problem, "problem")?.0.mapping_to_json(&required(nest, "nest")?.0)
    })
}

/// Frees a problem; NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn plansmith_mapping_problem_free(problem: Option<Box<plansmith_mapping_problem>>) {
    free(problem)
}
