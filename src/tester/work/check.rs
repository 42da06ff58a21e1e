//! Tasks that send one request and judge its response.

use std::fmt::Write;
use std::time::Duration;

use super::sender::{MAX_BODY_BYTES, Response, Sender, cause, send_once};
use super::{Outcome, kept};
use crate::outbound::http::{Direct, Failure};
use crate::tester::order::{Curl, Expectation, Target};
use crate::text::{excerpt, quoted};

const QUOTED_BYTES: usize = 150;
/// What `curl --retry` takes for passing trouble, beside a timeout and an unknown host.
const TRANSIENT_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(10);

pub async fn expect(target: &Target, expectation: &Expectation, direct: Direct) -> Outcome {
    let response = send_once(target, direct)
        .await
        .map_err(|cause| format!("the check failed: {cause}"))?;
    let body = String::from_utf8_lossy(&response.body);
    match expectation.shortfall(response.status.as_u16(), &response.body) {
        None => Ok(kept(&body).into()),
        Some(shortfall) => Err(format!(
            "the check got {shortfall}: {}",
            excerpt(&body, QUOTED_BYTES)
        )),
    }
}

pub async fn curl(curl: &Curl, direct: Direct) -> Outcome {
    let response = send_until_settled(curl, direct).await.map_err(cause);
    let status = response
        .as_ref()
        .map_or(0, |response| response.status.as_u16());
    let (mut output, failure) = match response {
        Ok(_) if curl.fails && status >= 400 => (String::new(), Some(format!("status {status}"))),
        Ok(response) => (printed(curl, &response), None),
        Err(cause) => (String::new(), Some(cause)),
    };
    output.push_str(&curl.written_out(status));
    if let Some(pattern) = &curl.grep {
        let lines = output
            .split_terminator('\n')
            .filter(|line| pattern.is_match(line));
        let found = String::from_iter(lines.map(|line| format!("{line}\n")));
        if !found.is_empty() {
            return Ok(kept(&found).into());
        }
        if failure.is_none() {
            let (pattern, start) = (quoted(pattern.as_str()), excerpt(&output, QUOTED_BYTES));
            return Err(format!(
                "grep found no {pattern} in the response, which had status {status}: {start}"
            ));
        }
    }
    failure.map_or_else(
        || Ok(kept(&output).into()),
        |cause| Err(format!("curl failed: {cause}")),
    )
}

async fn send_until_settled(curl: &Curl, direct: Direct) -> Result<Response, Failure> {
    let (sender, mut pause) = (Sender::new(&curl.target, direct)?, Duration::from_secs(1));
    for _ in 0..curl.retries {
        match sender.send(MAX_BODY_BYTES).await {
            Ok(response) if TRANSIENT_STATUSES.contains(&response.status.as_u16()) => {}
            Err(Failure::NoAnswer(_) | Failure::CannotConnect | Failure::Unresolved) => {}
            settled => return settled,
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_RETRY_PAUSE.min(2 * pause);
    }
    sender.send(MAX_BODY_BYTES).await
}

fn printed(curl: &Curl, response: &Response) -> String {
    let mut output = String::new();
    if curl.prints_head {
        output = format!("HTTP/1.1 {}\r\n", response.status);
        for (name, value) in &response.headers {
            // The client has lost the server's own spelling, so this gives the usual one.
            let capitalized = |word: &str| {
                word.char_indices()
                    .map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c })
                    .collect::<String>()
            };
            let name = name
                .as_str()
                .split('-')
                .map(capitalized)
                .collect::<Vec<_>>()
                .join("-");
            let _ = write!(
                output,
                "{name}: {}\r\n",
                String::from_utf8_lossy(value.as_bytes())
            );
        }
        output.push_str("\r\n");
    }
    if curl.prints_body {
        output.push_str(&String::from_utf8_lossy(&response.body));
    }
    output
}
