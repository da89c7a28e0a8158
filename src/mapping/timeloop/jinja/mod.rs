//! Runs Jinja within bounds on time, memory and stack.
//!
//! The engine's fuel bounds steps and new bytes. It does not see a value that shares its parts or
//! holds itself, nor a long chain of operators, each of which would hang or overflow the stack.

mod linker;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use minijinja::machinery::{self, Instruction, Instructions, Token};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, Value};

use linker::{Program, steps};

/// For all templates of one problem together.
const MAX_STEPS: u64 = 2_000_000;
const MAX_VISITS: u64 = 2_000_000;
const MAX_VALUE_DEPTH: usize = 32;
const MAX_TAG_TOKENS: usize = 2048;
const MAX_BRANCHES: usize = 256;
const MAX_RECURSION: usize = 100;
/// The filter that weighs a value; no template can spell its name.
const WEIGH: &str = "<weigh>";
/// The filter of a path and `ignore missing` that stands for `{% include %}`. The engine's own
/// would run the included code unweighed.
pub const INCLUDE: &str = "<include>";

/// What the templates of one problem have spent.
#[derive(Default)]
pub struct Budget {
    steps: AtomicU64,
    visits: AtomicU64,
}

/// A template's text, and the names that it takes from outside.
pub struct Rendered {
    pub text: String,
    /// For each line of the text, the template's line that it came from.
    pub lines: Vec<usize>,
    pub names: HashSet<String>,
}

/// A template's source, and the templates that it imports or extends, by the paths that it gives.
pub struct Template {
    pub source: String,
    pub linked: Vec<(String, Template)>,
}

impl Template {
    fn gather_names(
        &self,
        environment: &Environment,
        names: &mut HashSet<String>,
    ) -> Result<(), Error> {
        names.extend(environment.template_from_str(&self.source)?.undeclared_variables(false));
        self.linked.iter().try_for_each(|(_, other)| other.gather_names(environment, names))
    }
}

/// Every refusal for size has the kind `OutOfFuel`, and its cause as the detail.
pub fn render(
    mut environment: Environment,
    template: &Template,
    context: Value,
    budget: &Arc<Budget>,
) -> Result<Rendered, Error> {
    environment.set_fuel(Some(MAX_STEPS.saturating_sub(budget.steps.load(Relaxed))));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_unknown_method_callback(python_method);
    let shared = budget.clone();
    environment.add_filter(WEIGH, move |value: Value| shared.weigh(&value, 0).map(|()| value));

    let compiled = linker::compile(template)?;
    let marks = marks(&compiled.code);
    let Program { code, blocks, has_parent } = linker::link(&compiled, &marks)?;
    let mut names = HashSet::new();
    template.gather_names(&environment, &mut names)?;
    let mut text = String::new();
    let mut output = machinery::make_string_output(&mut text);
    let (_, state) =
        machinery::eval(&environment, &code, context, &blocks, &mut output, AutoEscape::None)?;
    budget.steps.fetch_add(state.fuel_levels().map_or(0, |(spent, _)| spent), Relaxed);
    names.extend(read_before_set(&code));
    let (text, mut lines) = unmark(&linker::drop_unused(&text));
    lines.retain(|_| !has_parent);
    Ok(Rendered { text, lines, names })
}

/// The engine does not count `n` in `{% set n = n | default(8) %}` as a name from outside.
fn read_before_set(code: &Instructions) -> Vec<String> {
    let (mut set, mut read) = (HashSet::new(), Vec::new());
    for (_, step) in steps(code) {
        match step {
            Instruction::StoreLocal(name) => _ = set.insert(name),
            Instruction::Lookup(name) if !set.contains(name) => read.push(name.to_string()),
            _ => {}
        }
    }
    read
}

/// For each step that writes the template's own text straight out, that text with the number of
/// each line in front of it, between two NULs. YAML allows no NUL.
fn marks(code: &Instructions) -> BTreeMap<u32, String> {
    let macros: HashSet<u32> = steps(code)
        .filter_map(|(_, step)| {
            if let Instruction::BuildMacro(_, start, _) = step { Some(*start) } else { None }
        })
        .collect();
    let source = code.source();
    let (mut captures, mut marks, mut counted, mut line) = (0, BTreeMap::new(), 0, 1);
    for (index, step) in steps(code) {
        captures += i32::from(macros.contains(&index));
        match step {
            Instruction::BeginCapture(_) => captures += 1,
            Instruction::EndCapture | Instruction::Return => captures -= 1,
            Instruction::EmitRaw(text) if captures == 0 => {
                let start = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
                let Some(passed) = source.get(counted..start) else { continue };
                (counted, line) = (start, line + passed.matches('\n').count());
                let parts = (line..).zip(text.split('\n'));
                let parts: Vec<_> = parts.map(|(line, part)| format!("\0{line}\0{part}")).collect();
                marks.insert(index, parts.join("\n"));
            }
            _ => {}
        }
    }
    marks
}

/// The text without its marks, and for each line the mark in force where it first shows something.
fn unmark(marked: &str) -> (String, Vec<usize>) {
    let (mut text, mut lines, mut current) = (String::new(), Vec::new(), 1);
    for line in marked.split_inclusive('\n') {
        let mut first = None;
        for (index, part) in line.split('\0').enumerate() {
            if let Some(mark) = part.parse().ok().filter(|_| index % 2 == 1) {
                current = mark;
            } else {
                first = first.or((!part.trim().is_empty()).then_some(current));
                text += part;
            }
        }
        lines.push(first.unwrap_or(current));
    }
    (text, lines)
}

/// The methods of Python's dictionaries and strings, through the filters that do the same.
fn python_method(
    state: &mut State,
    value: &Value,
    name: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let all = [std::slice::from_ref(value), arguments].concat();
    match (value.kind(), name, arguments) {
        (ValueKind::Map, "keys", []) => state.apply_filter("list", &all),
        (ValueKind::Map, "values", []) => {
            value.try_iter()?.map(|key| value.get_item(&key)).collect()
        }
        (ValueKind::Map, "get", [key, default @ ..]) => {
            let found = Some(value.get_item(key)?).filter(|found| !found.is_undefined());
            Ok(found.or(default.first().cloned()).unwrap_or(Value::from(())))
        }
        (ValueKind::Map, "items", _)
        | (ValueKind::String, "upper" | "lower" | "split" | "replace", _) => {
            state.apply_filter(name, &all)
        }
        (ValueKind::String, "strip", _) => state.apply_filter("trim", &all),
        (ValueKind::String, "join", [items]) => {
            state.apply_filter("join", &[items.clone(), value.clone()])
        }
        (ValueKind::String, "startswith", _) => {
            state.perform_test("startingwith", &all).map(Value::from)
        }
        (ValueKind::String, "endswith", _) => {
            state.perform_test("endingwith", &all).map(Value::from)
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

/// The cause of an `OutOfFuel` error.
pub fn limit_passed(error: &Error) -> String {
    let limit = error.detail().map_or(format!("{MAX_STEPS} steps"), String::from);
    format!("the template passes the limit of {limit}")
}

fn within<T: PartialOrd + std::fmt::Display>(count: T, limit: T, what: &str) -> Result<(), Error> {
    match count <= limit {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::OutOfFuel, format!("{limit} {what}"))),
    }
}

/// The paths that a template imports or extends. It also checks the template's size: the parser
/// bounds brackets, but it nests `a + b + c` and each `elif` too.
pub fn dependencies(source: &str) -> Result<Vec<String>, Error> {
    let (mut in_tag, mut branches, mut paths) = (0, 0, Vec::new());
    // How much of a tag that names a file has passed: nothing, its name, or its path too.
    const PATH: &str = "path";
    let mut tag = None;
    // The parser reports a bad token, with its place.
    for (token, _) in machinery::tokenize(source, false, Default::default()).map_while(Result::ok) {
        in_tag =
            if matches!(token, Token::VariableStart | Token::BlockStart) { 0 } else { in_tag + 1 };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        within(in_tag, MAX_TAG_TOKENS, "words and signs in one tag")?;
        within(branches, MAX_BRANCHES, "`elif` tags")?;
        tag = match (tag, token) {
            (_, Token::BlockStart) => Some(""),
            (Some(""), Token::Ident(name @ ("import" | "from" | "extends"))) => Some(name),
            (Some("") | None, _) => None,
            (Some(PATH), Token::Ident("as" | "import") | Token::BlockEnd) => None,
            (Some(name), Token::Str(path)) if name != PATH => {
                paths.push(path.into());
                Some(PATH)
            }
            (Some(_), _) => return Err(linker::needs_literal_path()),
        };
    }
    Ok(paths)
}

impl Budget {
    /// Charges for a value as if none of its parts were shared.
    fn weigh(&self, value: &Value, depth: usize) -> Result<(), Error> {
        within(depth, MAX_VALUE_DEPTH, "levels in a value")?;
        let weight = 1 + value.as_bytes().map_or(0, |text| text.len() as u64 / 16);
        within(self.visits.fetch_add(weight, Relaxed), MAX_VISITS, "items read")?;
        let kind = value.kind();
        if matches!(kind, ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
            for item in value.try_iter().into_iter().flatten() {
                self.weigh(&item, depth + 1)?;
                if kind == ValueKind::Map {
                    self.weigh(&value.get_item(&item)?, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}
