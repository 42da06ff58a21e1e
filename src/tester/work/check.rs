//! Tasks that send one request and judge its response.

use std::fmt::Write;

use super::sender::{Response, send_once};
use super::{Outcome, kept};
use crate::outbound::http::Direct;
use crate::tester::order::{Curl, Expectation, Target};
use crate::text::{excerpt, quoted};

const QUOTED_BYTES: usize = 150;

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
    let response = send_once(&curl.target, direct).await;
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
