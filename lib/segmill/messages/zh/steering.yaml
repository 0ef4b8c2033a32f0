note small groups: "有 {count} 位客户与其他客户相差很远，且人数太少，不足以自成一类，已归入第 0 类。这 {k} 类由其余客户划分得出。参见 --min-size。"
