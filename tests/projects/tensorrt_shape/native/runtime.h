#define JOIN(runtime) runtime##_name
#define NAME_OF(runtime) JOIN(runtime)

const char* NAME_OF(RUNTIME)(void);
