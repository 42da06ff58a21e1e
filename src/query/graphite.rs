//! A query to Graphite, as the parameters of its `/render` endpoint.

/// These would change the form of the answer, or hide its gaps.
const OVERRIDDEN: [&str; 5] = ["format", "jsonp", "noNullPoints", "pickle", "rawData"];

/// The query is a URL's, and is often written with a parameter on each line.
pub fn parameters(query: &str) -> Result<Vec<(String, String)>, String> {
    let query = query.trim().trim_start_matches('?');
    let mut parameters: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| {
            let value: String = value.lines().map(str::trim).collect();
            (name.trim().to_owned(), value)
        })
        .filter(|(name, _)| !name.is_empty() && !OVERRIDDEN.contains(&name.as_str()))
        .collect();
    if !parameters
        .iter()
        .any(|(name, _)| name.starts_with("target"))
    {
        return Err("has no target; write it as target=sumSeries(a.*)&from=-5min".into());
    }
    parameters.push(("format".into(), "json".into()));
    Ok(parameters)
}

/// A window such as `1min`, in Go's syntax. `None` unless it has a unit that only Graphite has.
pub fn in_go_syntax(window: &str) -> Option<String> {
    let (count, unit) = window.split_at(window.find(|c: char| !c.is_ascii_digit())?);
    let count: u64 = count.parse().ok()?;
    Some(match unit {
        "sec" | "second" | "seconds" => format!("{count}s"),
        "min" | "minute" | "minutes" => format!("{count}m"),
        "hour" | "hours" => format!("{count}h"),
        "d" | "day" | "days" => format!("{}h", count.saturating_mul(24)),
        _ => return None,
    })
}
