//! Lets the addon link without Node, whose symbols it finds when it is loaded.

fn main() {
    napi_build::setup();
}
