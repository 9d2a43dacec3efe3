//! Keeps other sites away from the server, and other sites' content away from the page.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::refusal::Refusal;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

/// The widths in the bar of memory are inline styles. No inline script runs.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) async fn guard(request: Request, next: Next) -> Response {
    let mut response = match objection(request.headers(), request.uri().path()) {
        Some(objection) => Refusal::new(StatusCode::FORBIDDEN, objection).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(headers: &HeaderMap, path: &str) -> Option<&'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // A site can point its own name at 127.0.0.1, and the browser then sends that name as the host.
    let Some(host) = text("host").filter(|host| is_loopback(host)) else {
        return Some("the server answers only at 127.0.0.1 or localhost");
    };
    let has_other_origin = text("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    // A link on another site may lead to the page, but to nothing behind it.
    let is_from_other_site =
        path != "/" && text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    (has_other_origin || is_from_other_site).then_some("the server refuses requests from other sites")
}

/// Any port will do, because an SSH tunnel may lead here from another one.
fn is_loopback(host: &str) -> bool {
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = without_port.map_or(host, |(name, _)| name);
    LOOPBACK_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}
