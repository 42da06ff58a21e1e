//! What a rollout changes.

use crate::api::Changes;

/// A line for each image that differs, and one for all else.
pub fn describe(images: &[String], changes: &Changes) -> Vec<String> {
    let old = &changes.previous_images;
    let mut lines: Vec<_> = if old.len() == images.len() {
        let pairs = old.iter().zip(images).filter(|(old, new)| old != new);
        pairs.map(|(old, new)| replacement(old, new)).collect()
    } else if old.is_empty() {
        images.iter().map(|image| shortened(image)).collect()
    } else {
        let [old, new] = [old, images].map(listed);
        vec![format!("{old} → {new}")]
    };
    let template = (changes.template && old.is_empty()).then_some("the pod template");
    let others: Vec<_> = template
        .into_iter()
        .chain(changes.configs.iter().map(String::as_str))
        .collect();
    if !others.is_empty() {
        lines.push(format!("changed: {}", others.join(", ")));
    }
    lines
}

pub fn listed(images: &[String]) -> String {
    let images: Vec<_> = images.iter().map(|image| shortened(image)).collect();
    images.join(", ")
}

/// Names the repository once, if it is the same.
fn replacement(old: &str, new: &str) -> String {
    let (old, new) = (shortened(old), shortened(new));
    let name = new.rfind('/').map_or(0, |slash| slash + 1);
    let repository = new[name..].find([':', '@']).map(|end| &new[..=name + end]);
    let version = repository
        .filter(|repository| old.starts_with(repository))
        .and_then(|repository| new.strip_prefix(repository));
    format!("{old} → {}", version.unwrap_or(&new))
}

fn shortened(image: &str) -> String {
    match image.split_once("@sha256:") {
        Some((name, digest)) => format!("{name}@sha256:{digest:.12}"),
        None => image.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::replacement;

    #[test]
    fn names_a_repository_once() {
        let digest = format!("r:5000/a@sha256:{}", "f".repeat(64));
        for (old, new, told) in [
            ("r:5000/a:1", "r:5000/a:2", "r:5000/a:1 → 2"),
            ("r:5000/a:1", "r:5000/b:1", "r:5000/a:1 → r:5000/b:1"),
            ("a", "a:2", "a → a:2"),
            ("b", &digest, "b → r:5000/a@sha256:ffffffffffff"),
        ] {
            assert_eq!(replacement(old, new), told);
        }
    }
}
