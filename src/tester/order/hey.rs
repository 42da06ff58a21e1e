//! The command line of `hey`, with its defaults.

use super::{End, Load, Obstacle, Target, number, seconds, workers};
use crate::api::duration::parse_duration;
use crate::text::{excerpt, quoted};

const SWITCHES: [&str; 4] = [
    "h2",
    "disable-compression",
    "disable-keepalive",
    "disable-redirects",
];
const WITH_VALUE: [&str; 14] = [
    "n", "c", "q", "z", "m", "H", "t", "A", "d", "T", "U", "a", "host", "cpus",
];

pub fn parse(words: &[String]) -> Result<Load, Obstacle> {
    let (flags, url) = flags_and_url(words)?;
    let mut target = Target {
        follows_redirects: true,
        verifies_tls: false,
        ..Target::get(url)?
    };
    target.set_header("content-type", "text/html")?;
    let (mut requests, mut count, mut rate_each, mut duration) = (200, 50, 0.0, None);
    for (name, value) in flags {
        let whole = || {
            value
                .parse::<u64>()
                .map_err(|_| format!("-{name} must be a whole number, not {}", quoted(value)))
        };
        let is_on = !["false", "f", "0"].contains(&value.to_lowercase().as_str());
        match name {
            "n" => requests = whole()?,
            "c" => count = workers(whole()?)?,
            "q" => rate_each = number("-q", value)?,
            "z" => {
                duration = Some(parse_duration(value).map_err(|problem| format!("-z {problem}"))?)
            }
            "t" => target.timeout = seconds("-t", value)?,
            "m" => target.set_method(value)?,
            "H" => target.set_header_line(value)?,
            "A" => target.set_header("accept", value)?,
            "T" => target.set_header("content-type", value)?,
            "U" => target.set_header("user-agent", value)?,
            "host" => target.set_header("host", value)?,
            "d" => target.body = Some(value.to_owned().into()),
            "a" => target.log_in_as(value),
            "h2" => target.offers_http2 = is_on,
            "disable-keepalive" => target.keeps_connections = !is_on,
            "disable-redirects" => target.follows_redirects = !is_on,
            _ => {}
        }
    }
    let end = match duration.filter(|it| !it.is_zero()) {
        Some(duration) => End::After(duration),
        None if requests < count.into() => {
            return Err("-n cannot be less than -c".to_owned().into());
        }
        // Each of its workers sends the same number.
        None => End::Requests(requests - requests % u64::from(count)),
    };
    Ok(Load {
        target,
        workers: count,
        rate: rate_each * f64::from(count),
        is_paced: rate_each > 0.0,
        end,
        expectation: None,
    })
}

type Flags<'a> = Vec<(&'a str, &'a str)>;

/// As Go reads them: one dash or two, and the flags end at the first other word.
fn flags_and_url(words: &[String]) -> Result<(Flags<'_>, &str), Obstacle> {
    let (mut words, mut flags) = (words.iter().skip(1), Vec::new());
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
            return Ok((flags, word));
        };
        let (name, value) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let value = if SWITCHES.contains(&name) {
            value.unwrap_or("true")
        } else if WITH_VALUE.contains(&name) {
            value
                .or_else(|| words.next().map(String::as_str))
                .ok_or(format!("-{name} has no value"))?
        } else {
            return Err(Obstacle::Needs(format!(
                "hey's flag -{}",
                excerpt(name, 40)
            )));
        };
        flags.push((name, value));
    }
    Err("hey has no URL; put one at the end".to_owned().into())
}
