//! Reading a job, and telling one from a problem.

use std::path::Path;

use serde::de::IgnoredAny;

use super::Job;
use crate::base::error::ensure;
use crate::formats::{files, json, yaml};
use crate::llm::FITTED;
use crate::placement::{Options, Problem};
use crate::{Control, Result};

/// What `plansmith place` is given.
pub(crate) enum Input {
    Problem(Box<Problem>),
    Job(Box<Job>),
}

impl Input {
    /// `path` names the text in errors, and its folder is where a job's own paths start.
    fn read(text: &str, path: Option<&Path>) -> Result<Self> {
        #[derive(serde::Deserialize)]
        #[serde(expecting = "an object")]
        struct JobOnlyKeys {
            algorithm: Option<IgnoredAny>,
            models: Option<IgnoredAny>,
        }
        let is_problem = |marks: JobOnlyKeys| marks.algorithm.or(marks.models).is_none();
        if yaml::is_json(text) && json::parse(text).map(is_problem).map_err(in_file(path))? {
            return Ok(Self::Problem(Problem::parse(text).map_err(in_file(path))?.into()));
        }
        Ok(Self::Job(Job::read(text, path)?.into()))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::read(&files::read_text(path)?, Some(path))
    }

    /// What `plansmith place --json` prints for this text.
    pub(crate) fn search_json(text: &str, control: &Control) -> Result<String> {
        Ok(match Self::read(text, None)? {
            Self::Problem(problem) => problem.search(&Options::default(), control)?.to_json(),
            Self::Job(job) => job.search(None, &Options::default(), control)?.to_json(),
        })
    }
}

fn in_file(path: Option<&Path>) -> impl Fn(crate::Error) -> crate::Error {
    move |error| match path {
        Some(path) => error.at(path.display()),
        None => error,
    }
}

impl Job {
    /// Reads YAML or JSON text. Paths in it start at the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, None)
    }

    /// Reads a YAML or JSON file. Paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&files::read_text(path.as_ref())?, Some(path.as_ref()))
    }

    fn read(text: &str, path: Option<&Path>) -> Result<Self> {
        let document = yaml::document(text, path)?;
        let job = || {
            ensure!(
                document.is_object(),
                "a job has the keys algorithm, models, batch and cluster"
            );
            ensure!(
                document.get("meshes").is_none(),
                "this is a problem and no job; a problem's file is JSON"
            );
            Self::from_document(
                &document,
                path.and_then(Path::parent).unwrap_or(Path::new("")),
                &FITTED,
            )
        };
        job().map_err(in_file(path))
    }
}
