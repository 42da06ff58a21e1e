//! A set of series that has one side's requests, and the built-in metrics over it.

use std::fmt;
use std::time::Duration;

use super::builtin::{Builtin, Latency, Series};
use super::probes;
use super::promql::Labels;

/// A metric's name with conditions on its labels.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub name: String,
    pub labels: Labels,
}

impl Selector {
    fn new(name: &str, labels: Labels) -> Self {
        Self {
            name: name.into(),
            labels,
        }
    }

    /// Takes only a plain selector, because it becomes part of a larger query. The error has a remedy.
    pub fn parse(text: &str) -> Result<Self, String> {
        const REMEDY: &str = "write a metric's name and its labels, like http_requests_total{app=\"{{ workload }}\"}, with no function or range";
        let text = text.trim();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
        let (name, rest) = text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()));
        let conditions = match rest.trim_start() {
            "" => Some(""),
            rest => rest
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}')),
        };
        let conditions = conditions.filter(|it| !name.is_empty() && has_only_conditions(it));
        let conditions = conditions.ok_or(format!("is not a selector; {REMEDY}"))?;
        match promql_parser::parser::parse(text) {
            Ok(promql_parser::parser::Expr::VectorSelector(_)) => {
                Ok(Self::new(name, Labels::written(conditions)))
            }
            Ok(_) => Err(format!("is not a selector; {REMEDY}")),
            Err(error) => Err(format!(
                "does not parse ({}); {REMEDY}",
                crate::text::excerpt(&error, 150)
            )),
        }
    }

    /// One of a histogram's series, such as its `bucket` or `sum`.
    pub fn part(&self, suffix: &str) -> Self {
        Self::new(&format!("{}_{suffix}", self.name), self.labels.clone())
    }

    /// The histogram that these buckets belong to.
    pub fn histogram(&self) -> Self {
        Self::new(
            self.name.strip_suffix("_bucket").unwrap_or(&self.name),
            self.labels.clone(),
        )
    }
}

/// Whether all that is outside quotes could be part of a list of conditions.
fn has_only_conditions(text: &str) -> bool {
    let (mut quote, mut characters) = (None, text.chars());
    while let Some(c) = characters.next() {
        match (quote, c) {
            (Some('"' | '\''), '\\') => drop(characters.next()),
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'' | '`') => quote = Some(c),
            (None, _)
                if c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "_=!~,".contains(c) => {}
            (None, _) => return false,
        }
    }
    quote.is_none()
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.labels)
    }
}

/// In each list, a series counts once if it meets any of the selectors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub requests: Vec<Selector>,
    pub errors: Vec<Selector>,
    /// Histograms, each without `_bucket`.
    pub durations: Vec<Selector>,
    pub is_in_millis: bool,
    /// `request-duration` is the mean, and not the 99th percentile.
    pub gives_mean: bool,
    /// An `unless` or `and` clause, for requests that no label tells apart.
    pub filter: Option<String>,
    /// They are the app's own, which may count its probes.
    pub has_probes: bool,
    /// `errors` has every gRPC call that the server failed.
    pub has_grpc_status: bool,
    /// The requests that may have failed without being among `errors`.
    pub unjudged: Vec<Selector>,
}

impl From<&Series> for Source {
    fn from(series: &Series) -> Self {
        let (Latency::BucketsSeconds(histogram)
        | Latency::BucketsMillis(histogram)
        | Latency::MeanSeconds(histogram)) = series.latency;
        let failures = series
            .request_scope
            .clone()
            .matching(series.outcome, series.failure);
        Self {
            requests: vec![Selector::new(series.requests, series.request_scope.clone())],
            errors: vec![Selector::new(series.requests, failures)],
            durations: vec![Selector::new(histogram, series.latency_scope.clone()).histogram()],
            is_in_millis: matches!(series.latency, Latency::BucketsMillis(_)),
            gives_mean: matches!(series.latency, Latency::MeanSeconds(_)),
            filter: series
                .unless
                .as_ref()
                .map(|others| format!("unless {others}")),
            ..Self::default()
        }
    }
}

impl From<Series> for Source {
    fn from(series: Series) -> Self {
        Self::from(&series)
    }
}

impl Source {
    /// Adds the same series under another spelling of their labels.
    pub fn or(mut self, other: Self) -> Self {
        for (own, more) in [
            (&mut self.requests, other.requests),
            (&mut self.errors, other.errors),
            (&mut self.durations, other.durations),
            (&mut self.unjudged, other.unjudged),
        ] {
            own.retain(|selector| !more.contains(selector));
            own.extend(more);
        }
        self
    }

    /// A request has also failed if this label matches.
    pub fn also_failing(mut self, label: &str, pattern: &str) -> Self {
        let failures = self
            .requests
            .iter()
            .map(|all| Selector::new(&all.name, all.labels.clone().matching(label, pattern)));
        self.errors.extend(failures);
        self
    }

    /// `of` gives a vector for one selector.
    fn each(&self, selectors: &[Selector], of: impl Fn(&Selector) -> String) -> String {
        let each = selectors.iter().map(|selector| match &self.filter {
            Some(filter) => format!("{} {filter}", of(selector)),
            None => of(selector),
        });
        Vec::from_iter(each).join(" or ")
    }

    /// The same without the paths of probes.
    pub(super) fn union(&self, selectors: &[Selector], of: impl Fn(&Selector) -> String) -> String {
        let all = self.each(selectors, of);
        if self.has_probes {
            probes::leave_out(&all)
        } else {
            all
        }
    }

    fn over(&self, function: &str, selectors: &[Selector], window: Duration) -> String {
        self.each(selectors, |it| {
            format!("{function}({it}[{}ms])", window.as_millis())
        })
    }

    /// `query`, unless all these `requests` in the window could be probes.
    pub(super) fn unless_only_probed(
        &self,
        query: String,
        requests: &[Selector],
        window: Duration,
    ) -> String {
        if !self.has_probes {
            return query;
        }
        let [increases, samples] =
            ["increase", "count_over_time"].map(|it| self.over(it, requests, window));
        let others = probes::others_among(&increases, &samples, window.as_secs());
        format!("({query}) and on () ({others})")
    }

    /// `query`, unless the series tell of no request in the window how it ended.
    pub(super) fn unless_unjudged(&self, query: String, window: Duration) -> String {
        if self.unjudged.is_empty() {
            return query;
        }
        let all = self.over("increase", &self.requests, window);
        let unjudged = self.over("last_over_time", &self.unjudged, window);
        format!(
            "({query}) unless on () (sum({unjudged}) unless sum(({all}) unless ({unjudged})) > 0)"
        )
    }

    pub(super) fn histogram_part(&self, suffix: &str) -> Vec<Selector> {
        self.durations.iter().map(|it| it.part(suffix)).collect()
    }

    /// The series without which a built-in metric has no data.
    pub fn needed_by(&self, builtin: Builtin) -> Vec<Selector> {
        match builtin {
            Builtin::SuccessRate => self.requests.clone(),
            Builtin::Duration if self.gives_mean => self.histogram_part("count"),
            Builtin::Duration => self.histogram_part("bucket"),
        }
    }

    /// Without requests in the window, the answer is empty or NaN.
    pub fn query(&self, builtin: Builtin, window: &str) -> String {
        let rate =
            |selectors: &[Selector]| self.union(selectors, |it| format!("rate({it}[{window}])"));
        let needed = rate(&self.needed_by(builtin));
        let scale = if self.is_in_millis { "" } else { "1000 * " };
        match builtin {
            // Counting the errors makes a clean run exactly 100, whatever the order of summing.
            Builtin::SuccessRate => format!(
                "100 * (1 - (sum({}) or vector(0)) / (sum({needed}) > 0))",
                rate(&self.errors)
            ),
            Builtin::Duration if self.gives_mean => format!(
                "{scale}sum({}) / sum({needed})",
                rate(&self.histogram_part("sum"))
            ),
            Builtin::Duration => format!("{scale}histogram_quantile(0.99, sum by (le) ({needed}))"),
        }
    }

    /// The start of the bucket that the 99th percentile lies in, so the least that it can be.
    fn least_duration(&self, window: &str) -> String {
        let rates = self.union(&self.histogram_part("bucket"), |it| {
            format!("rate({it}[{window}])")
        });
        let scale = if self.is_in_millis { "" } else { "1000 * " };
        let buckets = format!("sum by (le) ({rates})");
        format!("{scale}histogram_quantile(1e-9, {buckets} >= bool 0.99 * scalar(max({buckets})))")
    }
}

/// The metric from the sources that have evidence for it, of which the best is first. `window` is
/// given as text too. A gateway misses the calls that go straight to the Service, and an app those that
/// it never answered, so the success rate is the lowest.
pub fn answer(sources: &[Source], builtin: Builtin, (window, text): (Duration, &str)) -> String {
    let mut queries: Vec<_> = sources
        .iter()
        .map(|source| {
            let query = source.query(builtin, text);
            match builtin {
                Builtin::SuccessRate => source.unless_only_probed(
                    source.unless_unjudged(query, window),
                    &source.requests,
                    window,
                ),
                // An idle source's NaN would hide the next one.
                Builtin::Duration => source.unless_only_probed(
                    format!("{query} >= 0"),
                    &source.histogram_part("count"),
                    window,
                ),
            }
        })
        .collect();
    let own = sources
        .iter()
        .zip(&queries)
        .find(|(source, _)| source.has_probes);
    let own = own.map(|(_, query)| query.clone());
    let proxies = sources.iter().filter(|it| !it.has_probes && !it.gives_mean);
    let least = Vec::from_iter(proxies.map(|source| source.least_duration(text))).join(" or ");
    if let Some(own) = own.filter(|_| builtin == Builtin::Duration && !least.is_empty()) {
        // A gateway's buckets are too coarse to blame a release on an estimate between two of them.
        queries.retain(|query| *query != own);
        queries.insert(0, format!("({least}) > ({own}) or {own}"));
    }
    queries.dedup();
    if builtin == Builtin::Duration || queries.len() == 1 {
        return queries.join(" or ");
    }
    let apart = queries
        .iter()
        .enumerate()
        .map(|(index, query)| format!(r#"label_replace({query}, "source", "{index}", "", "")"#));
    format!("min({})", Vec::from_iter(apart).join(" or "))
}
