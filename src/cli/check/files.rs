//! The files that the arguments stand for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Origin, Report};
use crate::cli::manifests::shown;
use crate::cli::manifests::{self, Manifest};

/// A folder stands for the YAML and JSON files below it, without hidden ones or linked folders.
pub fn under(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let (start, mut folders) = (files.len(), vec![path.clone()]);
        while let Some(folder) = folders.pop() {
            list(&folder, &mut folders, &mut files)
                .with_context(|| format!("cannot list {}", shown(&folder)))?;
        }
        files[start..].sort();
    }
    Ok(files)
}

fn list(
    folder: &Path,
    folders: &mut Vec<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type()?.is_dir() {
            folders.push(path);
        } else if matches!(extension.to_str(), Some("yaml" | "yml" | "json")) && path.is_file() {
            files.push(path);
        }
    }
    Ok(())
}

/// The manifests in those files. One that cannot be read goes into the report.
pub fn read(
    paths: &[PathBuf],
    namespace: &str,
    report: &mut Report,
) -> anyhow::Result<Vec<(Origin, Manifest)>> {
    let mut given = Vec::new();
    for file in under(paths)? {
        let origin = Origin::File(shown(&file));
        match manifests::read(&file, namespace) {
            Ok(found) => given.extend(found.into_iter().map(|one| (origin.clone(), one))),
            Err(error) => report.add_unreadable(&origin, error),
        }
    }
    Ok(given)
}
