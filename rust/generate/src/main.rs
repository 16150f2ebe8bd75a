//! Writes src/abi.rs from tosavk.h, or with `--check` only compares the two. The file is committed, so that
//! building the tosavk crate needs no libclang.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const COMMAND: &str = "./dev exec cargo run --manifest-path rust/generate/Cargo.toml";

fn main() -> Result<(), Box<dyn Error>> {
    let rust = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let text = bindgen::builder()
        .header(rust.join("../include/tosavk/tosavk.h").to_string_lossy())
        // One target, so that every host writes the same file. The header's types fit any other too.
        .clang_args(["--target=x86_64-unknown-linux-gnu", "-ffreestanding"])
        .allowlist_item("(tosavk|TOSAVK)_.*")
        .derive_default(true)
        .layout_tests(false)
        .merge_extern_blocks(true)
        .use_core()
        .rust_target("1.85".parse()?)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .disable_header_comment()
        .raw_line(format!("//! tosavk.h, as bindgen translates it. Do not edit; run\n//! `{COMMAND}`."))
        .rustfmt_configuration_file(Some(rust.join("rustfmt.toml")))
        .generate()?
        .to_string();

    let path = rust.join("src/abi.rs");
    if env::args().nth(1).as_deref() != Some("--check") {
        fs::write(path, text)?;
    } else if fs::read_to_string(path)? != text {
        return Err(format!("rust/src/abi.rs does not match tosavk.h; run {COMMAND}").into());
    }
    Ok(())
}
