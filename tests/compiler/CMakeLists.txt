tosavk_test(compiler tosavk_compiler)
