# Builds the example in OUT_DIR, against the plait that pkg-config finds.
export OUT_DIR ?= $(CURDIR)/../../build-rust
RUSTC ?= rustc
header := $(shell pkg-config --variable=includedir plait)/plait/plait.h
libdir := $(shell pkg-config --variable=libdir plait)

$(OUT_DIR)/allreduce: main.rs plait.rs $(OUT_DIR)/bindings.rs
	$(RUSTC) --edition 2021 $(RUSTFLAGS) $< -o $@ -L $(libdir) -l plait \
	  -C link-arg=-Wl,-rpath,$(libdir)

$(OUT_DIR)/bindings.rs: $(header)
	mkdir -p $(OUT_DIR)
	bindgen $< -o $@ --allowlist-function 'plait_.*' --allowlist-var 'PLAIT_.*' \
	  --allowlist-type 'DL.*' --no-prepend-enum-name -- $(shell pkg-config --cflags plait)
