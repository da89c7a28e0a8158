//! Self-contained HTML pages.

use serde_json::Value;

use crate::{Error, ErrorKind, Result};

/// Fills a template that extends `page.html`. The templates' names turn escaping on.
pub(crate) fn render(template: &str, context: &Value) -> Result<String> {
    let mut pages = minijinja::Environment::new();
    let page = pages
        .add_template("page.html", include_str!("page.html"))
        .and_then(|()| pages.add_template("parts.html", include_str!("parts.html")))
        .and_then(|()| {
            pages.render_named_str("report.html", template, minijinja::value::Serde(context))
        });
    page.map_err(|cause| {
        Error::new(ErrorKind::Internal, format!("the report's template failed: {cause}"))
    })
}
