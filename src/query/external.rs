//! A query to Kubernetes' External Metrics API, as a path on its server.

use url::form_urlencoded;

const FORM: &str = "write it as [namespace/]metric[?labelSelector=key%3Dvalue]";

/// The request for a query. The controller's own identity may send it, so it names only a metric.
pub fn path(query: &str) -> Result<String, String> {
    let query = query.trim();
    let (name, parameters) = query.split_once('?').unwrap_or((query, ""));
    let (namespace, metric) = name.split_once('/').unwrap_or(("default", name));
    let is_name = |name: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:@|".contains(c);
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain)
    };
    if !is_name(namespace) || !is_name(metric) {
        return Err(format!("does not name a metric; {FORM}"));
    }
    let mut selector = form_urlencoded::Serializer::new(String::new());
    for (name, value) in form_urlencoded::parse(parameters.as_bytes()) {
        if name != "labelSelector" {
            return Err(format!("has a parameter other than labelSelector; {FORM}"));
        }
        selector.append_pair(&name, &value);
    }
    let (metric, selector) = (metric.replace('|', "%7C"), selector.finish());
    let namespace = namespace.replace('|', "%7C");
    let path = format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}");
    Ok(if selector.is_empty() {
        path
    } else {
        format!("{path}?{selector}")
    })
}
