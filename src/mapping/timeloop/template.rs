//! Jinja templates, with the functions of Timeloop's front end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior};
use parking_lot::Mutex;

use super::jinja::{self, Budget};
use super::loop_nest;
use super::scope::literal;
use crate::base::error::{bail, check_limit, ensure};
use crate::formats::yaml::{self, Node, Value};
use crate::formats::{files, libconfig};
use crate::{Error, Result};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 256 << 20;
const MAX_FOLDERS: usize = 256;
const DESIGN_ENDINGS: [&str; 6] = ["yaml", "yml", "json", "jinja", "jinja2", "j2"];
const MAX_LOOKUPS: usize = 100_000;
/// The section under which the sets of tables for Accelergy's table-based plug-in are gathered.
pub const COMPONENT_TABLES: &str = "component_tables";
/// The tag that stands for an included tree, so that the tree keeps its own places.
const INCLUDED: &str = "plansmith-included";

/// A template function of a path and, for some, dot-separated keys.
type Function = fn(&Reader, &str, &str) -> Result<String>;

#[derive(Default)]
struct State {
    search_path: Vec<PathBuf>,
    included: Vec<Node>,
    used_names: BTreeSet<String>,
    /// The folder of each source that may read files, by its name.
    folders: BTreeMap<String, PathBuf>,
    files: usize,
    bytes: usize,
    lookups: usize,
    /// The error inside a template function, which Jinja would only know as text.
    failure: Option<Error>,
}

/// Reads files that may be templates. Clones share their state.
#[derive(Clone)]
pub struct Reader {
    defines: Arc<BTreeMap<String, serde_json::Value>>,
    state: Arc<Mutex<State>>,
    budget: Arc<Budget>,
    /// `None` for text that may read no file.
    folder: Option<PathBuf>,
    depth: usize,
    /// Whether an included file sees the variables of the one that includes it, as in AccelForge.
    passes_variables: bool,
}

impl Reader {
    pub fn new(defines: &[(String, String)], folder: Option<PathBuf>) -> Self {
        let defines = defines.iter().map(|(name, value)| (name.clone(), literal(value))).collect();
        Self {
            defines: Arc::new(defines),
            state: Arc::default(),
            budget: Arc::default(),
            folder,
            depth: 0,
            passes_variables: false,
        }
    }

    /// Whether any template has mentioned this name.
    pub fn has_used(&self, name: &str) -> bool {
        self.state.lock().used_names.contains(name)
    }

    pub fn mark_used(&self, name: &str) {
        self.state.lock().used_names.insert(name.into());
    }

    pub fn used_names(&self) -> Vec<String> {
        self.state.lock().used_names.iter().cloned().collect()
    }

    pub fn share_names_with(&self, other: &Self) {
        other.state.lock().used_names.extend(self.used_names());
    }

    fn folder(&self) -> Result<&Path> {
        self.folder.as_deref().ok_or_else(|| {
            Error::invalid("text reads no file unless the inputs are given a folder")
        })
    }

    pub fn read_file(&self, path: &Path) -> Result<Vec<Node>> {
        self.inside(path)?.read_text(&path.display().to_string(), &files::read_text(path)?)
    }

    pub fn read_text(&self, name: &str, text: &str) -> Result<Vec<Node>> {
        self.state.lock().folders.extend(self.folder.clone().map(|folder| (name.into(), folder)));
        if name.to_lowercase().ends_with(".cfg") {
            return Ok(vec![libconfig::parse(name, text)?]);
        }
        if let Some(mapping) = loop_nest::read(name, text)? {
            return Ok(vec![mapping]);
        }
        if !self.passes_variables && text.lines().any(|line| line.starts_with("workload:")) {
            return Self { passes_variables: true, ..self.clone() }.read_text(name, text);
        }
        let (rendered, lines) = self.render(name, text, Serde(&*self.defines).into())?;
        let is_shifted = rendered.trim_end().lines().count() != text.trim_end().lines().count();
        let mut documents = yaml::parse(
            &if is_shifted { format!("{name} (after templating)") } else { name.into() },
            &rendered,
        )?;
        let file = name.into();
        for document in &mut documents {
            if !lines.is_empty() {
                trace_back(document, &file, &lines);
            }
            self.fill_in(document)?;
            // The file that names a set of component tables has no section of its own.
            if document.get("path_to_data_dir").is_ok_and(|folder| folder.is_some()) {
                document.value = Value::Map(vec![(COMPONENT_TABLES.into(), document.clone())]);
            }
        }
        Ok(documents)
    }

    /// The file or the folder of data that a value names, looked for as an include is.
    pub fn find_named(&self, path: &Node) -> Result<PathBuf> {
        let folder = self.state.lock().folders.get(&*path.file).cloned();
        let name = path.text()?;
        let found = path.locate(Self { folder, ..self.clone() }.search(name))?;
        // Opening a pipe or a device could wait for ever.
        let found = found.filter(|found| found.is_file() || found.is_dir());
        found.ok_or_else(|| path.error(format!("cannot find `{name}`")))
    }

    /// A template with those that it imports or extends.
    fn link(&self, name: &str, text: &str) -> Result<jinja::Template> {
        let load = |path: String| {
            let found = self.find(&path)?;
            check_is_design(&found)?;
            let text = files::read_text(&found)?;
            self.charge(text.len())?;
            Ok((path, self.inside(&found)?.link(&found.display().to_string(), &text)?))
        };
        let paths = jinja::dependencies(text).map_err(|cause| describe(&cause, text));
        let linked = paths.and_then(|paths| paths.into_iter().map(load).collect());
        Ok(jinja::Template { source: text.into(), linked: linked.map_err(|cause| cause.at(name))? })
    }

    /// The reader for what a file includes.
    fn inside(&self, path: &Path) -> Result<Self> {
        let mut state = self.state.lock();
        state.files += 1;
        check_limit("nested includes", self.depth, MAX_INCLUDE_DEPTH)
            .and(check_limit("files", state.files, MAX_FILES))
            .map_err(|error| error.at(path.display()))?;
        let whole = std::path::absolute(path).map_err(|cause| files::io_error(path, cause))?;
        Ok(Self {
            folder: Some(whole.parent().unwrap_or(&whole).into()),
            depth: self.depth + 1,
            ..self.clone()
        })
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        let mut state = self.state.lock();
        state.bytes += bytes;
        check_limit("bytes of included text", state.bytes, MAX_BYTES)
    }

    fn fill_in(&self, node: &mut Node) -> Result<()> {
        if node.tag.as_deref() == Some(INCLUDED) {
            let (index, keys) = node.text()?.split_once('.').unwrap_or((node.text()?, ""));
            let state = self.state.lock();
            let tree = index.parse().ok().and_then(|index: usize| state.included.get(index));
            let tree = tree.ok_or_else(|| node.error("an include must stand alone as a value"))?;
            *node = under(tree, keys)?;
            drop(state);
            return node.locate(self.charge(node.measure().0));
        }
        match &mut node.value {
            Value::List(items) => items.iter_mut().try_for_each(|item| self.fill_in(item)),
            Value::Map(entries) => {
                entries.iter_mut().try_for_each(|(_, value)| self.fill_in(value))?;
                yaml::apply_merge_keys(entries)?;
                match entries.iter().find(|(key, _)| key == "<<" || key == "<<<") {
                    Some((key, node)) => {
                        Err(node.error(format!("`{key}` merges a map or a list of maps")))
                    }
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// The text, and if it was a template, the line that each of its lines came from.
    fn render(
        &self,
        name: &str,
        text: &str,
        context: minijinja::Value,
    ) -> Result<(String, Vec<usize>)> {
        if !["{{", "{%", "{#"].iter().any(|mark| text.contains(mark)) {
            return Ok((text.into(), Vec::new()));
        }
        let text = &asserts_as_calls(text);
        let template = self.link(name, text)?;
        let rendered = jinja::render(self.environment(), &template, context, &self.budget);
        let mut state = self.state.lock();
        let rendered = rendered.map_err(|cause| {
            let place = cause.line().map_or(name.into(), |line| format!("{name}:{line}"));
            state.failure.take().unwrap_or_else(|| describe(&cause, text)).at(place)
        })?;
        state.used_names.extend(rendered.names);
        Ok((rendered.text, rendered.lines))
    }

    fn environment(&self) -> Environment<'static> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_debug(true);
        let reader = self.clone();
        let include = move |state: &minijinja::State, path: String, is_optional: bool| {
            let names = state.known_variables().into_iter();
            let known = names.filter_map(|name| Some((name.to_string(), state.lookup(&name)?)));
            let is_global = |name: &str| state.env().globals().any(|global| global.0 == name);
            let context = minijinja::Value::from_pairs(known.filter(|each| !is_global(&each.0)));
            match is_optional && reader.search(&path).is_ok_and(|found| found.is_none()) {
                true => Ok(String::new()),
                false => reader.include_text(&path, context).map_err(|error| reader.fail(error)),
            }
        };
        environment.add_filter(jinja::INCLUDE, include);
        let folder = self.folder().unwrap_or(Path::new(".")).display().to_string();
        let reader = self.clone();
        environment.add_function("assert", move |holds: minijinja::Value, why: Option<String>| {
            let failure =
                || Error::invalid(why.unwrap_or("an assertion of the template fails".into()));
            holds.is_true().then(String::new).ok_or_else(|| reader.fail(failure()))
        });
        environment.add_function("cwd", move || folder.clone());
        let reader = self.clone();
        environment.add_function("path_exists", move |path: String| {
            reader.search(&path).map(|found| found.is_some()).map_err(|error| reader.fail(error))
        });
        let functions: [(&str, Function); 5] = [
            ("add_to_path", |reader, path, _| {
                let (folder, search_path) =
                    (reader.folder()?.join(path), &mut reader.state.lock().search_path);
                if !search_path.contains(&folder) {
                    check_limit("folders to search", search_path.len() + 1, MAX_FOLDERS)?;
                    search_path.push(folder);
                }
                Ok(String::new())
            }),
            ("find_path", |reader, path, _| Ok(reader.find(path)?.display().to_string())),
            ("include", |reader, path, keys| {
                Ok(reader.stand_in(reader.include(&reader.find(path)?, keys)?))
            }),
            ("include_all", Self::include_all),
            ("include_text", |reader, path, _| {
                reader.include_text(path, Serde(&*reader.defines).into())
            }),
        ];
        for (name, function) in functions {
            let reader = self.clone();
            environment.add_function(
                name,
                move |state: &minijinja::State, path: String, keys: Option<String>| {
                    function(&reader.with_variables(state), &path, keys.as_deref().unwrap_or(""))
                        .map_err(|error| reader.fail(error))
                },
            );
        }
        environment
    }

    /// The reader for what a template includes at some point.
    fn with_variables(&self, state: &minijinja::State) -> Self {
        let mut defines = BTreeMap::clone(&self.defines);
        for name in state.known_variables().into_iter().filter(|_| self.passes_variables) {
            let value = state
                .lookup(&name)
                .filter(|value| value.kind() != ValueKind::Plain && !value.is_undefined());
            if let Some(value) = value.filter(|_| !name.starts_with('_')) {
                defines.extend(serde_json::to_value(value).map(|value| (name.to_string(), value)));
            }
        }
        Self { defines: Arc::new(defines), ..self.clone() }
    }

    fn fail(&self, error: Error) -> minijinja::Error {
        self.state.lock().failure = Some(error);
        minijinja::ErrorKind::InvalidOperation.into()
    }

    /// Looks beside the template, then along `add_to_path`, then in the working folder.
    fn search(&self, path: &str) -> Result<Option<PathBuf>> {
        let mut state = self.state.lock();
        state.lookups += state.search_path.len() + 2;
        check_limit("places searched for files", state.lookups, MAX_LOOKUPS)?;
        let folders =
            [self.folder()?].into_iter().chain(state.search_path.iter().map(PathBuf::as_path));
        Ok(folders
            .map(|folder| folder.join(path))
            .chain([path.into()])
            .find(|found| found.exists()))
    }

    fn find(&self, path: &str) -> Result<PathBuf> {
        self.search(path)?.ok_or_else(|| Error::invalid(format!("cannot find `{path}` to include")))
    }

    fn include_text(&self, path: &str, context: minijinja::Value) -> Result<String> {
        let path = self.find(path)?;
        check_is_design(&path)?;
        let name = path.display().to_string();
        let (text, _) = self.inside(&path)?.render(&name, &files::read_text(&path)?, context)?;
        self.charge(text.len()).map(|()| text)
    }

    /// The part of a file under dot-separated keys.
    fn include(&self, path: &Path, keys: &str) -> Result<Node> {
        check_is_design(path)?;
        let documents = self.read_file(path)?;
        let Some(node) = documents.first() else { bail!("{} is empty", path.display()) };
        under(node, keys)
    }

    /// One list of the parts of all files that match a pattern with one `*` in its file name.
    fn include_all(&self, pattern: &str, keys: &str) -> Result<String> {
        let (folder, name) = pattern.rsplit_once('/').unwrap_or((".", pattern));
        let folder = self.find(folder)?;
        let matches = |found: &str| match name.split_once('*') {
            Some((start, end)) => found.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => found == name,
        };
        let listing = folder.read_dir().map_err(|cause| files::io_error(&folder, cause))?;
        let paths: BTreeSet<_> = listing
            .flatten()
            .filter(|entry| matches(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect();
        let mut items = Vec::new();
        for path in paths {
            items.extend_from_slice(self.include(&path, keys)?.one_or_many());
        }
        Ok(self.stand_in(Node {
            value: Value::List(items),
            tag: None,
            file: pattern.into(),
            line: 1,
        }))
    }

    fn stand_in(&self, tree: Node) -> String {
        let included = &mut self.state.lock().included;
        included.push(tree);
        format!("!{INCLUDED} {}", included.len() - 1)
    }
}

/// The part of a tree under dot-separated keys.
fn under(tree: &Node, keys: &str) -> Result<Node> {
    keys.split('.').filter(|key| !key.is_empty()).try_fold(tree, Node::require).cloned()
}

/// AccelForge's tag `{% assert condition, message %}` as a call, on the same lines.
fn asserts_as_calls(text: &str) -> String {
    let mut parts = text.split("{% assert ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + "{{ assert(" + &part.replacen("%}", ") }}", 1))
}

/// Gives each node its place in the template.
fn trace_back(node: &mut Node, file: &Arc<str>, lines: &[usize]) {
    node.line = lines.get(node.line.wrapping_sub(1)).copied().unwrap_or(node.line);
    node.file = file.clone();
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| trace_back(item, file, lines)),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|(_, value)| trace_back(value, file, lines))
        }
        _ => {}
    }
}

/// Other people's templates are run, and an error may quote what they include.
fn check_is_design(path: &Path) -> Result<()> {
    let real = path.canonicalize().map_err(|cause| files::io_error(path, cause))?;
    let ending = real.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ensure!(
        real.is_file() && DESIGN_ENDINGS.contains(&ending.as_str()),
        "{}: a template reads only design files, which end in .{}",
        path.display(),
        DESIGN_ENDINGS.join(", .")
    );
    Ok(())
}

fn describe(cause: &minijinja::Error, text: &str) -> Error {
    let source = cause.range().and_then(|range| text.get(range)).unwrap_or_default();
    let detail = cause.detail().map_or(String::new(), |detail| format!(" ({detail})"));
    match cause.kind() {
        minijinja::ErrorKind::OutOfFuel => Error::limit(jinja::limit_passed(cause)),
        minijinja::ErrorKind::UndefinedError => Error::invalid(format!(
            "`{source}` uses an undefined name{detail}; set it with -D name=value"
        )),
        kind => Error::invalid(format!("{kind} in the template at `{source}`{detail}")),
    }
}
