AC_INIT([answer], [1])
AC_PROG_CC
AC_PROG_CXX
AC_CHECK_FUNCS([printf no_such_function])
AC_CHECK_SIZEOF([long])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
