//! The task types `load` and `check`, which have a key for each setting.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{End, Load, Mode, Target, Work, number};
use crate::api::duration::parse_duration;
use crate::messages::HEADER_PREFIX;
use crate::text::quoted;

const KEYS: [&str; 9] = [
    "type",
    "url",
    "path",
    "method",
    "body",
    "timeout",
    "insecure",
    "expectStatus",
    "expectBody",
];
const KEYS_OF_LOAD: [&str; 3] = ["rate", "duration", "maxErrorPercent"];
const DEFAULT_DURATION: Duration = Duration::from_mins(10);
const MAX_WORKERS: f64 = 256.0;

type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Expectation {
    statuses: Vec<RangeInclusive<u16>>,
    /// A text that the body must contain.
    pub body: Option<String>,
}

impl Expectation {
    fn of(metadata: &Metadata) -> Result<Self, String> {
        let range = |text: &str| {
            let text = text.trim().to_lowercase();
            let [low, high] =
                ["00", "99"].map(|digits| text.replace("xx", digits).parse::<u16>().ok());
            Some(low?..=high?).filter(|range| (100..600).contains(range.start()))
        };
        let written = metadata
            .get("expectStatus")
            .map_or("2xx,3xx", String::as_str);
        let statuses = written.split(',').map(range).collect::<Option<_>>();
        Ok(Self {
            statuses: statuses.ok_or(format!(
                "metadata.expectStatus must be like 200 or 2xx,404, not {}",
                quoted(written)
            ))?,
            body: metadata.get("expectBody").map(|text| text.trim().into()),
        })
    }

    /// How a response falls short, if it does.
    pub fn shortfall(&self, status: u16, body: &[u8]) -> Option<String> {
        if !self.statuses.iter().any(|range| range.contains(&status)) {
            return Some(format!("status {status}"));
        }
        let missing = self
            .body
            .as_ref()
            .filter(|text| !String::from_utf8_lossy(body).contains(*text))?;
        Some(format!("a body without {}", quoted(missing)))
    }
}

pub fn check(metadata: &Metadata, address: Option<&str>) -> Result<Work, String> {
    Ok(Work::Check(
        target(metadata, address, &[])?,
        Expectation::of(metadata)?,
    ))
}

pub fn load(metadata: &Metadata, address: Option<&str>) -> Result<(Work, Mode), String> {
    let given = |key: &str, default| {
        metadata
            .get(key)
            .map_or(Ok(default), |text| number(&format!("metadata.{key}"), text))
    };
    let target = target(metadata, address, &KEYS_OF_LOAD)?;
    let rate = given("rate", 10.0)?;
    if rate == 0.0 {
        return Err("metadata.rate must be above 0".into());
    }
    let load = Load {
        // Enough that the rate holds while every request takes its whole timeout.
        workers: (rate * target.timeout.as_secs_f64()).clamp(1.0, MAX_WORKERS) as u32,
        target,
        rate,
        is_paced: true,
        end: End::After(duration(metadata, "duration")?.unwrap_or(DEFAULT_DURATION)),
        expectation: Some(Expectation::of(metadata)?),
    };
    Ok((
        Work::Load(load),
        Mode::Judged {
            max_error_percent: given("maxErrorPercent", 1.0)?,
        },
    ))
}

fn duration(metadata: &Metadata, key: &str) -> Result<Option<Duration>, String> {
    let parse = |text: &String| match parse_duration(text.trim()) {
        Ok(Duration::ZERO) => Err(format!("metadata.{key} must be above 0")),
        parsed => parsed.map_err(|problem| format!("metadata.{key} {problem}")),
    };
    metadata.get(key).map(parse).transpose()
}

fn target(
    metadata: &Metadata,
    address: Option<&str>,
    more_keys: &[&str],
) -> Result<Target, String> {
    let known = [&KEYS[..], more_keys].concat();
    if let Some(key) = metadata
        .keys()
        .find(|key| !known.contains(&key.as_str()) && !key.starts_with(HEADER_PREFIX))
    {
        return Err(format!(
            "metadata has the unknown key {}; the keys are {} and {HEADER_PREFIX}NAME",
            quoted(key),
            known.join(", ")
        ));
    }
    let text = |key: &str| metadata.get(key).map(|text| text.trim());
    let url =
        match (text("url"), text("path"), address) {
            (Some(_), Some(_), _) => return Err("metadata has both url and path; keep one".into()),
            (Some(url), ..) => url.into(),
            (None, path, Some(address)) => format!(
                "http://{address}/{}",
                path.unwrap_or_default().trim_start_matches('/')
            ),
            (None, _, None) => return Err(
                "metadata.url is missing, and the payload names no Service of the canary; set it"
                    .into(),
            ),
        };
    let mut target = Target::get(&url)?;
    target.body = metadata.get("body").map(|body| body.clone().into());
    target.set_method(text("method").unwrap_or(if target.body.is_some() {
        "POST"
    } else {
        "GET"
    }))?;
    target.timeout = duration(metadata, "timeout")?.unwrap_or(Duration::from_secs(5));
    target.verifies_tls = !text("insecure")
        .map_or(Ok(false), str::parse)
        .map_err(|_| "metadata.insecure must be true or false")?;
    for (key, value) in metadata {
        if let Some(name) = key.strip_prefix(HEADER_PREFIX) {
            target.set_header(name, value)?;
        }
    }
    Ok(target)
}
