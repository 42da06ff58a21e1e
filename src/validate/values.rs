//! Checks of single values: numbers, names and URLs.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use url::Url;

use crate::api::{NamespacedRef, non_empty};
use crate::messages::parse_url;
use crate::object::PRIMARY_SUFFIX;
use crate::plan::SpecError;
use crate::text::{excerpt, quoted};

pub const LONGEST_LABEL: usize = 63;
const LONGEST_OBJECT_NAME: usize = 253;
const LONGEST_DISPLAY_NAME: usize = 100;

pub fn within<T>(field: &str, number: i64, range: RangeInclusive<T>) -> Result<T, SpecError>
where
    T: TryFrom<i64> + PartialOrd + Display,
{
    let fitting = T::try_from(number).ok().filter(|n| range.contains(n));
    fitting.ok_or_else(|| {
        let (low, high) = range.into_inner();
        SpecError::new(
            field,
            format!("{number} is out of range; set a number from {low} to {high}"),
        )
    })
}

/// A percentage that defaults to 100.
pub fn percent(field: &str, number: Option<i64>) -> Result<u8, SpecError> {
    within(field, number.unwrap_or(100), 0..=100)
}

pub fn at_most(field: &str, count: usize, limit: usize) -> Result<(), SpecError> {
    if count > limit {
        let problem = format!("has {count} entries; keep at most {limit}");
        return Err(SpecError::new(field, problem));
    }
    Ok(())
}

pub fn http_url(field: &str, text: &str) -> Result<Url, SpecError> {
    parse_url(text).map_err(|problem| {
        let remedy = "write it as http://host/path or https://host/path";
        SpecError::new(field, format!("{problem}; {remedy}"))
    })
}

fn is_dns_word(word: &str) -> bool {
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
    !word.is_empty() && word.chars().all(allowed) && word.trim_matches('-') == word
}

pub fn is_label(name: &str, longest: usize) -> bool {
    name.len() <= longest && is_dns_word(name)
}

/// A name without dots, as namespaces and ports have.
pub fn label(field: &str, name: &str, longest: usize) -> Result<String, SpecError> {
    checked_name(
        field,
        name,
        is_label(name, longest),
        longest,
        "digits and inner hyphens",
    )
}

/// The namespace and name that a reference in `own_namespace` means.
pub fn reference(
    field: &str,
    to: &NamespacedRef,
    own_namespace: &str,
) -> Result<(String, String), SpecError> {
    let namespace = match non_empty(&to.namespace) {
        Some(name) => label(&format!("{field}.namespace"), name, LONGEST_LABEL)?,
        None => own_namespace.into(),
    };
    Ok((namespace, object_name(&format!("{field}.name"), &to.name)?))
}

pub fn object_name(field: &str, name: &str) -> Result<String, SpecError> {
    subdomain(field, name, LONGEST_OBJECT_NAME)
}

/// The name of an object whose copy has `-primary` appended.
pub fn copied_name(field: &str, name: &str) -> Result<String, SpecError> {
    subdomain(field, name, LONGEST_OBJECT_NAME - PRIMARY_SUFFIX.len())
}

fn subdomain(field: &str, name: &str, longest: usize) -> Result<String, SpecError> {
    let valid = name.len() <= longest && name.split('.').all(is_dns_word);
    checked_name(
        field,
        name,
        valid,
        longest,
        "digits, and inner hyphens and dots",
    )
}

fn checked_name(
    field: &str,
    name: &str,
    valid: bool,
    longest: usize,
    others: &str,
) -> Result<String, SpecError> {
    if valid {
        return Ok(name.into());
    }
    let remedy = format!("use 1 to {longest} lower-case letters, {others}");
    Err(SpecError::new(
        field,
        format!("{} is not a valid name; {remedy}", quoted(name)),
    ))
}

/// Whether HTTP takes this as the name of a header or a cookie.
pub fn is_token(name: &str) -> bool {
    name.len() <= LONGEST_OBJECT_NAME && http::HeaderName::try_from(name).is_ok()
}

/// Hands out display names that differ. Flagger allows repeats, but state is kept by name.
#[derive(Default)]
pub struct UniqueNames(BTreeSet<String>);

impl UniqueNames {
    /// Whether `claimed` is what one of the entries named `wanted` got.
    pub fn stands_for(claimed: &str, wanted: &str) -> bool {
        let rest = claimed.strip_prefix(&excerpt(wanted, LONGEST_DISPLAY_NAME));
        rest.is_some_and(|rest| {
            rest.is_empty()
                || rest
                    .strip_prefix(" #")
                    .is_some_and(|it| it.parse::<u8>().is_ok())
        })
    }

    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = excerpt(wanted, LONGEST_DISPLAY_NAME);
        if name.is_empty() {
            return self.claim("unnamed");
        }
        let mut repeat = 1;
        while !self.0.insert(name.clone()) {
            repeat += 1;
            let suffix = format!(" #{repeat}");
            name = excerpt(wanted, LONGEST_DISPLAY_NAME - suffix.len()) + &suffix;
        }
        name
    }
}
