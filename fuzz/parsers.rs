//! Fuzzes the target of `src/fuzz.rs` that `SERIN_FUZZ_TARGET` names. One program serves them all, so
//! that a new target needs no file here.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

static PARSE: LazyLock<fn(&str) -> bool> = LazyLock::new(|| {
    let name = std::env::var("SERIN_FUZZ_TARGET").expect("start this program with fuzz/run");
    let mut targets = serin::fuzz::targets().into_iter();
    let target = targets.find(|target| target.name == name);
    target.expect("a target of src/fuzz.rs").parse
});

/// With `SERIN_FUZZ_SEEDS` set, the program only writes each target's seeds into a folder below that one.
fn write_seeds_if_asked() {
    let Some(corpus) = std::env::var_os("SERIN_FUZZ_SEEDS") else {
        return;
    };
    for target in serin::fuzz::targets() {
        let folder = Path::new(&corpus).join(target.name);
        std::fs::create_dir_all(&folder).unwrap();
        for (number, seed) in target.seeds.iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
        println!("{}", target.name);
    }
    std::process::exit(0);
}

libfuzzer_sys::fuzz_target!(init: write_seeds_if_asked(), |bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        PARSE(text);
    }
});
