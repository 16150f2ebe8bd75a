//! Links libtosavk from TOSAVK_LIB_DIR, or from this checkout's build folder.

use std::env;

fn main() {
    let folder = env::var("TOSAVK_LIB_DIR")
        .unwrap_or_else(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/../build/lib").into());
    println!("cargo::rerun-if-env-changed=TOSAVK_LIB_DIR");
    println!("cargo::rustc-link-search=native={folder}");
    println!("cargo::rustc-link-lib=dylib=tosavk");
    // Cargo applies a link argument to this package alone. Dependents get the folder as DEP_TOSAVK_LIB_DIR.
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    println!("cargo::metadata=lib_dir={folder}");
}
