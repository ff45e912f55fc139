; What the device crate needs on AMD GPUs and Rust cannot say: scopes, the global address space and
; the local data share. It is linked into each code object, and inlined.

target datalayout = "e-m:e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
target triple = "amdgcn-amd-amdhsa"

@mailbox = internal addrspace(3) global i64 poison, align 8

define hidden ptr @slabheap_block_mailbox() alwaysinline {
  ret ptr addrspacecast (ptr addrspace(3) @mailbox to ptr)
}

define hidden void @slabheap_block_acquire() alwaysinline {
  fence syncscope("workgroup") acquire
  ret void
}

define hidden void @slabheap_block_release() alwaysinline {
  fence syncscope("workgroup") release
  ret void
}

define hidden void @slabheap_acquire() alwaysinline {
  fence syncscope("agent") acquire
  ret void
}

define hidden void @slabheap_release() alwaysinline {
  fence syncscope("agent") release
  ret void
}

define hidden i64 @slabheap_load(ptr %flat) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  %value = load atomic i64, ptr addrspace(1) %word syncscope("agent") monotonic, align 8
  ret i64 %value
}

define hidden void @slabheap_store(ptr %flat, i64 %value) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  store atomic i64 %value, ptr addrspace(1) %word syncscope("agent") monotonic, align 8
  ret void
}

define hidden i64 @slabheap_compare_exchange(ptr %flat, i64 %expected, i64 %new) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  %pair = cmpxchg ptr addrspace(1) %word, i64 %expected, i64 %new syncscope("agent") monotonic monotonic
  %old = extractvalue { i64, i1 } %pair, 0
  ret i64 %old
}

!0 = !{}
