//! `serin import`: reads Argo Rollouts' manifests, and prints Serin's.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::check::{Origin, Remark, Report, files};
use super::manifests::Manifest;
use super::output::{print, tell};
use super::{Exit, init};
use crate::import::{self, Finding, Imported, Source};
use crate::view::Style;

#[derive(Args)]
pub struct Import {
    /// Files or folders with Rollouts and all that they refer to, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

impl Import {
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut report = Report::default();
        let given = files::read(&self.paths, "default", &mut report)?;
        let sources = Vec::from_iter(given.iter().map(|(_, manifest)| Source {
            object: &manifest.object,
        }));
        let imported = import::convert(&sources);
        ensure!(
            !imported.is_empty() || !report.is_empty(),
            "found no Rollout; name the files that have one"
        );

        let mut findings = Vec::from_iter(imported.iter().flat_map(|it| &it.findings));
        findings.sort_by_key(|it| (it.source, &it.field, &it.text));
        // A template that several Rollouts use has its findings once.
        findings.dedup();
        for of_one in findings.chunk_by(|one, next| one.source == next.source) {
            let (origin, manifest) = &given[of_one[0].source];
            report.add(
                origin,
                manifest,
                of_one.iter().map(|it| remark(it)).collect(),
            );
        }
        let texts = imported.iter().map(|it| text(it, &given));
        print(&texts.collect::<anyhow::Result<String>>()?)?;
        tell(&report.text_of_import(
            imported.iter().filter(|it| !it.objects.is_empty()).count(),
            Style::PLAIN,
        ));
        Ok(if report.passes(false) {
            Exit::Success
        } else {
            Exit::Error
        })
    }
}

fn remark(finding: &Finding) -> Remark {
    let remark = if finding.is_left_over {
        Remark::error
    } else {
        Remark::warning
    };
    remark(&finding.field, &finding.text)
}

/// What is left over stands above the Canary too, where no redirection of the remarks loses it.
fn text(imported: &Imported, given: &[(Origin, Manifest)]) -> anyhow::Result<String> {
    let left_over = imported
        .findings
        .iter()
        .filter(|it| it.is_left_over)
        .map(|it| {
            let (_, source) = &given[it.source];
            init::comment(&format!(
                "Not carried over from {} {}: {}: {}.",
                source.kind(),
                source.name,
                it.field,
                it.text
            ))
        });
    let (comments, mut text) = (String::from_iter(left_over), String::new());
    // A folded query is hard to read and to search for.
    let unfolded = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    for (index, object) in imported.objects.iter().enumerate() {
        let is_canary = index + 1 == imported.objects.len();
        text += &format!(
            "---\n{}{}",
            if is_canary { &comments } else { "" },
            serde_saphyr::to_string_with_options(object, unfolded.clone())?
        );
    }
    Ok(text)
}
