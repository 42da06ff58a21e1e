//! Small operations on JSON values.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes a spec without its nulls, which the API server drops and a file still has.
pub fn decode<T: DeserializeOwned>(
    raw: &Value,
) -> Result<T, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(without(raw.clone(), Value::is_null))
}

/// The value without the object members, at any depth, that `unwanted` picks.
pub fn without(mut value: Value, unwanted: fn(&Value) -> bool) -> Value {
    remove(&mut value, unwanted);
    value
}

fn remove(value: &mut Value, unwanted: fn(&Value) -> bool) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !unwanted(member));
            members
                .values_mut()
                .for_each(|member| remove(member, unwanted));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, unwanted)),
        _ => {}
    }
}

/// Writes each 1.0 as 1, as an API server does. The two are not equal as values.
pub fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(drop_zero_fractions),
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        _ if value.is_f64() => {
            let whole = value.as_f64().filter(|it| *it == *it as i64 as f64);
            whole.into_iter().for_each(|it| *value = (it as i64).into());
        }
        _ => {}
    }
}

/// The elements of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Sets a member of an object, or removes it if `member` is null.
pub fn set(object: &mut Value, key: &str, member: Value) {
    match (object.as_object_mut(), member) {
        (Some(members), Value::Null) => drop(members.remove(key)),
        (Some(members), member) => drop(members.insert(key.into(), member)),
        (None, _) => {}
    }
}

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else {
        return to.clone();
    };
    let changed = old
        .keys()
        .chain(new.keys())
        .filter(|key| from[*key] != to[*key]);
    changed
        .map(|key| (key.clone(), merge_patch(&from[key], &to[key])))
        .collect()
}

/// Whether the value holds anything but nulls, zeros, `false` and empty texts.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(is_set),
        Value::Object(members) => members.values().any(is_set),
    }
}

/// JSON as Go writes it. The API server writes a ControllerRevision's data again in this form with
/// every patch, and refuses the patch if that changes a byte.
pub fn as_go_writes(value: &Value) -> String {
    escaping(value, |c| {
        matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
    })
}

/// JSON that means the same when it is read as YAML, as the body of a server-side apply is. YAML
/// takes some of these characters for line breaks, and refuses the others.
pub fn safe_as_yaml(value: &Value) -> String {
    escaping(value, |c| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    })
}

/// `must_escape` may pick only characters that JSON has no use for outside its strings.
fn escaping(value: &Value, must_escape: fn(char) -> bool) -> String {
    let mut text = String::new();
    for c in value.to_string().chars() {
        if must_escape(c) {
            text += &format!("\\u{:04x}", u32::from(c))
        } else {
            text.push(c)
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_fraction_of_zero_is_dropped() {
        let mut value = json!({ "a": [-0.0, 99.0, 0.5, 1e30, u64::MAX] });
        drop_zero_fractions(&mut value);
        assert_eq!(value, json!({ "a": [0, 99, 0.5, 1e30, u64::MAX] }));
    }

    #[test]
    fn escapes_keep_the_meaning() {
        let value = json!({ "b<": "a > b && \u{85}\u{2028}\\", "a": "é😀" });
        let (go, yaml) = (as_go_writes(&value), safe_as_yaml(&value));
        assert_eq!(
            go,
            "{\"a\":\"é😀\",\"b\\u003c\":\"a \\u003e b \\u0026\\u0026 \u{85}\\u2028\\\\\"}"
        );
        assert_eq!(yaml, r#"{"a":"é😀","b<":"a > b && \u0085\u2028\\"}"#);
        for text in [go, yaml] {
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
        }
    }
}
