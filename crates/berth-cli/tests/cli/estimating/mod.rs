mod estimate;
mod hub;
mod inspect;

/// A table's words with its figures masked, since those change with every fit.
fn form(text: &str) -> String {
    let masked = |word: &str| {
        let is_figure = word.trim_start_matches(['$', '+']).starts_with(|c: char| c.is_ascii_digit());
        if is_figure { "#".to_owned() } else { word.to_owned() }
    };
    text.lines().map(|line| Vec::from_iter(line.split_whitespace().map(masked)).join(" ") + "\n").collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn keys(object: &serde_json::Value) -> String {
    Vec::from_iter(object.as_object().unwrap().keys().map(String::as_str)).join("\n")
}
