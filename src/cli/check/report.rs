//! The findings of a check, each with its place.

use serde::Serialize;

use super::review::{Remark, Severity};
use crate::cli::manifests::{Manifest, ReadError};
use crate::text::excerpt;
use crate::view::{Style, Tone, count};

#[derive(Clone, PartialEq)]
pub enum Origin {
    File(String),
    Cluster,
}

#[derive(Default, Serialize)]
pub struct Report {
    /// Objects of Serin's kinds.
    checked: usize,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    message: String,
}

impl Origin {
    fn file(&self) -> Option<String> {
        match self {
            Self::File(file) => Some(file.clone()),
            Self::Cluster => None,
        }
    }
}

impl Report {
    pub fn add(&mut self, origin: &Origin, manifest: &Manifest, remarks: Vec<Remark>) {
        let (kind, name) = (excerpt(manifest.kind(), 60), &manifest.name);
        let object = match origin {
            Origin::File(_) => format!("{kind} {name}").trim().to_owned(),
            Origin::Cluster => format!("{kind} {}/{name}", manifest.namespace),
        };
        let start = self.findings.len();
        self.findings
            .extend(remarks.into_iter().map(|remark| Finding {
                severity: remark.severity,
                file: origin.file(),
                line: manifest.outline.line(&remark.field),
                object: Some(object.clone()),
                field: Some(remark.field),
                message: remark.problem,
            }));
        self.findings[start..].sort_by_key(|finding| finding.line);
        self.checked += 1;
    }

    pub fn add_unreadable(&mut self, origin: &Origin, error: ReadError) {
        self.findings.push(Finding {
            severity: Severity::Error,
            file: origin.file(),
            line: error.line,
            object: None,
            field: None,
            message: error.problem,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.checked == 0 && self.findings.is_empty()
    }

    pub fn passes(&self, is_strict: bool) -> bool {
        self.count(Severity::Error) == 0 && (!is_strict || self.count(Severity::Warning) == 0)
    }

    fn count(&self, severity: Severity) -> usize {
        let findings = self.findings.iter();
        findings.filter(|found| found.severity == severity).count()
    }

    pub fn text(&self, style: Style) -> String {
        self.text_under(
            &format!("Checked {}", count(self.checked, "object", "objects")),
            style,
        )
    }

    pub fn text_of_import(&self, rollouts: usize, style: Style) -> String {
        self.text_under(
            &format!("Imported {}", count(rollouts, "Rollout", "Rollouts")),
            style,
        )
    }

    fn text_under(&self, done: &str, style: Style) -> String {
        let findings: String = self.findings.iter().map(|one| one.text(style)).collect();

        let errors = count(self.count(Severity::Error), "error", "errors");
        let warnings = count(self.count(Severity::Warning), "warning", "warnings");
        format!("{findings}{done}: {errors}, {warnings}.\n")
    }
}

impl Finding {
    /// The first line is `file:line: severity:`, which editors and CI systems link, so it is never wrapped.
    fn text(&self, style: Style) -> String {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}: "),
            (Some(file), None) => format!("{file}: "),
            (None, _) => String::new(),
        };
        let severity = match self.severity {
            Severity::Error => style.paint(Tone::Bad, "error"),
            Severity::Warning => style.paint(Tone::Warning, "warning"),
            Severity::Note => style.paint(Tone::Strong, "note"),
        };
        let (object, message) = (self.object.as_ref(), &self.message);
        let object = object
            .map(|object| format!(" {object}"))
            .unwrap_or_default();
        let problem = match &self.field {
            Some(field) => format!("{}: {message}", style.paint(Tone::Strong, field)),
            None => message.clone(),
        };
        format!("{place}{severity}:{object}\n{}", style.hang("  ", &problem))
    }
}
