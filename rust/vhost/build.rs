//! Lets the program find libtosavk where it was linked.

fn main() {
    let folder = std::env::var("DEP_TOSAVK_LIB_DIR").expect("tosavk's build script names its folder");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
}
